"""Fixtures that start a service, in this process or as the real command."""

import contextlib
import os
import re
import subprocess
import sys

import pytest

from streamrules import Recipe, RuleSet, Scorecard
from streamrules.base import modelfile
from streamrules.serving import tokens
from streamrules.serving.engine import ServiceOptions
from streamrules.serving.starting import open_engine


class Clock:
    """The real time is `now`, and the machine's clock is so many seconds `off`."""

    now, off = 1.78e9, 0.0

    def __call__(self):
        return self.now + self.off


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(tmp_path, clock):
    """Start a service in this process. Starting another without closing it is as after a crash."""
    # The tests of the core run without the extra `serve`.
    from anyio.from_thread import start_blocking_portal
    from fastapi.testclient import TestClient

    from streamrules.serving.http import server as http_server

    def started(
        model=None, token=None, callers=None, store=None, past=None, new=Scorecard, **options
    ):
        """`store` has the options that go with one. `new` makes the model, if there is none."""
        path, source = tmp_path / "m.model", model
        if not isinstance(model, RuleSet):
            source = modelfile.read(path) if path.exists() else (model or new(), {})
        timing = {name: options.pop(name) for name in ("delay", "otherwise") if name in options}
        options = {"timing": Recipe(**timing), "elapsed": lambda: clock.now, **options}
        if store is not None:
            options |= {"store": tmp_path / "s.db", **store}
        engine = open_engine(path, source, ServiceOptions(**options, clock=clock), past)
        if token:
            callers = {tokens.digest(token.encode()): tokens.Caller("all", frozenset(tokens.ROLES))}
        client = TestClient(http_server.create(engine, callers or {}, ()), "http://127.0.0.1:8000")
        client.service, client.portal = client.app.state.service, portal
        return client

    with start_blocking_portal() as portal:  # Or each request would start an event loop.
        yield started


@pytest.fixture
def server(tmp_path):
    """Start the real command on a free port of loopback."""
    import httpx

    with contextlib.ExitStack() as stack:

        def started(*arguments, **environment):
            command = [sys.executable, "-m", "streamrules", "serve", "--port", "0"]
            command += map(str, arguments)
            environment = {**os.environ, **environment}
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            for line in process.stderr:
                if address := re.search(r"serving at (\S+)", line):
                    return process, stack.enter_context(
                        httpx.Client(base_url=address[1], timeout=200, trust_env=False)
                    )
            raise AssertionError(f"it did not start: {line}")

        yield started
