import contextlib
import os
import re
import subprocess
import sys

import pytest

from streamrules import Recipe, Scorecard
from streamrules.base import modelfile
from streamrules.serving import tokens
from streamrules.serving.engine import Engine, Policy
from streamrules.serving.learning.files import ModelFiles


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
    # The tests of the core run without the extra `serve`.
    from anyio.from_thread import start_blocking_portal
    from fastapi.testclient import TestClient

    from streamrules.serving.http import app
    from streamrules.serving.http.service import RecordingService, Service
    from streamrules.serving.store.engine import RecordingEngine

    def started(
        model=None, token=None, max_waiting=1000, every=10_000, store=None, callers=None, **more
    ):
        path, source = tmp_path / "m.model", model
        if not hasattr(model, "to_json"):
            opened, extra = modelfile.read(path) if path.exists() else (model or Scorecard(), {})
            source = ModelFiles(path, opened, extra)
        timing = {name: more.pop(name) for name in ("delay", "otherwise") if name in more}
        policy = Policy(max_waiting, Recipe(**timing), **more)
        if store is None:
            service = Service("m.model", Engine(source, policy, clock), every)
        else:
            engine = RecordingEngine(source, policy, tmp_path / "s.db", path, clock)
            service = RecordingService("m.model", engine, every, **store)
        if token:
            callers = {tokens.digest(token.encode()): tokens.Caller("all", frozenset(tokens.ROLES))}
        client = TestClient(app.create(service, callers), "http://127.0.0.1:8000")
        client.service, client.portal = service, portal
        return client

    with start_blocking_portal() as portal:  # Or each request would start an event loop.
        yield started


@pytest.fixture
def server(tmp_path):
    """Start the real command on a free port of loopback."""
    import httpx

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
