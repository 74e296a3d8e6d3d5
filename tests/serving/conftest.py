import contextlib
import os
import re
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from streamrules import Scorecard
from streamrules.core import modelfile
from streamrules.serving.http import app
from streamrules.serving.service import Service
from streamrules.serving.session import Policy
from streamrules.serving.store import Store


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(tmp_path, clock):
    """Start a service in this process. Starting another without closing it is as after a crash."""

    def started(model=None, token=None, max_waiting=1000, every=10_000, new_classes=True, **policy):
        path, source = tmp_path / "m.model", model
        if not hasattr(model, "to_json"):
            opened, extra = modelfile.read(path) if path.exists() else (model or Scorecard(), {})
            source = Store(path, opened, extra.get("live", {}), Policy(max_waiting, **policy))
        service = Service("m.model", source, every, clock, new_classes)
        client = TestClient(app.create(service, token), "http://127.0.0.1:8000")
        client.service = service
        return client

    return started


@pytest.fixture
def server(tmp_path):
    """Start the real command on a free port of loopback."""
    with contextlib.ExitStack() as stack:

        def started(*arguments, **environment):
            command = [
                sys.executable,
                "-m",
                "streamrules",
                "serve",
                "--port",
                "0",
                *map(str, arguments),
            ]
            environment = {**os.environ, **environment}
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            for line in process.stderr:
                if found := re.search(r"serving at (\S+)", line):
                    return process, stack.enter_context(
                        httpx.Client(base_url=found[1], timeout=200, trust_env=False)
                    )
            raise AssertionError(f"it did not start: {line}")

        yield started
