"""The routes of the REST API, and the limits on each request."""

from __future__ import annotations

import asyncio
import concurrent.futures
import json
import re
import threading
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from autograph.runtime import cancellation
from autograph.serving import protocol
from autograph.serving.tensors import RequestError, brief
from autograph.serving.versions import NUMBER, Version, Versions

_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[^/:]+)|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>/metadata|:predict|:classify|:regress|)"
)


class Limits(NamedTuple):
    """The limits on what one request may cost, and on how many run at once."""

    body_bytes: int
    seconds: float
    threads: int


def application(name: str, versions: Versions, limits: Limits) -> Starlette:
    """The server of one model, as an ASGI application."""
    route = Route("/{path:path}", _Service(name, versions, limits).answer, methods=["GET", "POST"])
    return Starlette(routes=[route], exception_handlers={HTTPException: _failure, Exception: _failure})


class _Service:
    def __init__(self, name: str, versions: Versions, limits: Limits) -> None:
        self._name, self._versions, self._limits = name, versions, limits
        self._workers = concurrent.futures.ThreadPoolExecutor(limits.threads, "predict")

    async def answer(self, request: Request) -> Response:
        try:
            return await self._answer(request)
        except asyncio.CancelledError:  # uvicorn would log a traceback, and answer in plain text.
            raise HTTPException(503, "The server is stopping.") from None

    async def _answer(self, request: Request) -> Response:
        deadline = asyncio.get_running_loop().time() + self._limits.seconds
        body = await self._body(request, deadline)
        number, action = self._target(request)
        if not action:
            return _reply(self._status(number))
        version = self._version(number)
        if action == "/metadata":
            return _reply(protocol.metadata(self._name, version.number, version.signatures))
        stop = threading.Event()
        try:
            async with asyncio.timeout_at(deadline):
                return await asyncio.get_running_loop().run_in_executor(self._workers, _predict, version, body, stop)
        except TimeoutError:
            raise HTTPException(504, f"The model was stopped at the limit of {self._limits.seconds:g} s.") from None
        finally:
            stop.set()

    async def _body(self, request: Request, deadline: float) -> bytes:
        """Read a body. One that is too large is drained, or a client that is still sending would miss the answer."""
        chunks, size, most = [], 0, self._limits.body_bytes
        try:
            async with asyncio.timeout_at(deadline):
                async for chunk in request.stream():
                    if (size := size + len(chunk)) <= most:
                        chunks.append(chunk)
                    elif size > 2 * most + (1 << 24):
                        break
        except (TimeoutError, ClientDisconnect):
            if size <= most:
                raise HTTPException(408, f"The body did not arrive within {self._limits.seconds:g} s.") from None
        if size > most:
            raise HTTPException(413, f"The body is larger than the limit of {most:,} bytes.")
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "The body must not be compressed.")
        return b"".join(chunks)

    def _target(self, request: Request) -> tuple[int | None, str]:
        """The version that the path names, and what it asks for."""
        path = _PATH.fullmatch(request.scope["path"])
        if path is None:
            raise HTTPException(404, f"There is no such path. Try /v1/models/{self._name}.")
        if path["name"] != self._name:
            raise HTTPException(404, f"There is no model {brief(path['name'])}. This server has {brief(self._name)}.")
        if path["label"]:
            raise HTTPException(404, f"There is no label {brief(path['label'])}. Versions have only numbers.")
        if path["version"] and not NUMBER.fullmatch(path["version"]):
            raise HTTPException(400, f"The version must be a number, not {brief(path['version'])}.")
        if path["action"] in (":classify", ":regress"):
            raise HTTPException(400, f"{path['action']} is not offered. Use :predict.")
        if (request.method == "POST") != (path["action"] == ":predict"):
            method = "GET" if request.method == "POST" else "POST"
            raise HTTPException(405, f"This path takes {method}, not {request.method}.", {"Allow": method})
        return int(path["version"]) if path["version"] else None, path["action"]

    def _version(self, number: int | None) -> Version:
        serving = self._versions.serving
        if serving is None:
            raise HTTPException(503, f"No version of {brief(self._name)} is ready.")
        if number not in (None, serving.number):
            raise HTTPException(404, f"Version {number} is not being served. Version {serving.number} is.")
        return serving

    def _status(self, wanted: int | None) -> dict[str, Any]:
        found = [
            {"version": str(number), "state": state, "status": {"error_code": code, "error_message": message}}
            for number, (state, code, message) in self._versions.statuses().items()
            if wanted in (None, number)
        ]
        if not found:
            raise HTTPException(404, f"{brief(self._name)} has no version{'s' if wanted is None else f' {wanted}'}.")
        return {"model_version_status": found}


def _predict(version: Version, body: bytes, stop: threading.Event) -> Response:
    try:
        with cancellation.cancelled_by(stop):
            return _reply(protocol.predict(version.signatures, body))
    except RequestError as error:
        raise HTTPException(400, str(error)) from None
    except MemoryError:
        raise HTTPException(413, "The model needs more memory for these inputs than there is.") from None
    except Exception as error:
        # A model may raise anything at its inputs. What follows a blank line is its source, which is not for clients.
        reason = str(error).partition("\n\n")[0]
        raise HTTPException(400, f"The model refused its inputs: {type(error).__name__}: {reason:.1000}") from None


def _reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _reply({"error": error.detail}, error.status_code, error.headers)
    return _reply({"error": "The server failed. Its log says why."}, 500)
