"""Listening on an address, with uvicorn."""

import asyncio
import gc
import logging
import socket
import sys
from typing import Any

import uvicorn

from streamrules.errors import InputError
from streamrules.serving.watching.monitor import log

_TURN = 0.0002
"""Seconds for which a thread that measures may keep a request waiting, each time."""


def listen(host: str, port: int) -> socket.socket:
    """Take the address at once, so that a busy one is refused before any slow work."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def run(app: Any, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM. There is no access log, so no request is written down."""
    host, port = listener.getsockname()[:2]
    log.info("serving at http://%s:%s", f"[{host}]" if ":" in host else host, port)
    # A long list makes many short-lived objects, each round of which would scan all waiting rows.
    gc.freeze()
    gc.set_threshold(100_000)
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=5
    )
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    sys.setswitchinterval(_TURN)
    uvicorn.Server(config).run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """On stopping, uvicorn says in one line how many requests it ends, and then again for each."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
