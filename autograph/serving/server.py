"""The server's process: its socket, its thread that watches the versions, and uvicorn."""

from __future__ import annotations

import logging
import signal
import socket
import sys
import threading
from pathlib import Path

import uvicorn

from autograph.export.saving import MODEL_FILE
from autograph.serving.application import Limits, application
from autograph.serving.versions import Versions

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 5  # How long the requests in progress may take, once the server has been told to stop.


def serve(name: str, base: Path, host: str, port: int, poll_seconds: float, limits: Limits) -> None:
    """Serve until the process is interrupted or terminated. With `poll_seconds` zero, the folder is read only once."""
    if not base.is_dir():
        raise NotADirectoryError(f"{base} is not a folder. It should hold numbered versions, such as {base / '1'}.")
    if (base / MODEL_FILE).exists():
        raise ValueError(f"{base} is itself a saved model. Fix: save it in a numbered folder, such as {base / '1'}.")
    versions, stopped = Versions(base), threading.Event()

    def watch() -> None:
        while poll_seconds and not stopped.wait(poll_seconds):
            versions.refresh()

    with _listening(host, port) as listener:
        versions.refresh()
        if versions.serving is None:
            _log.warning("%s has no version to serve yet.", base)
        address, port = listener.getsockname()[:2]
        _log.info("Listening at http://%s:%d/v1/models/%s", f"[{address}]" if ":" in address else address, port, name)
        threading.Thread(target=watch, name="versions", daemon=True).start()
        config = uvicorn.Config(
            application(name, versions, limits),
            lifespan="off",
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        # uvicorn raises the signal again as it ends, which by default would kill us before the last answers are sent.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            uvicorn.Server(config).run([listener])
        finally:
            stopped.set()


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OSError(f"Cannot listen on port {port} of {host}: {str(error.strerror).partition(' (')[0]}.") from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
