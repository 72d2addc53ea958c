"""Serve a saved model over TensorFlow Serving's REST API.

DIR holds numbered versions: DIR/1, DIR/2 and so on. The highest one that loads is served, and a new one takes over as
soon as it is compiled. gRPC is not offered.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autograph.runtime import extras


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments. Those that TensorFlow Serving has too are spelled as it spells them."""
    parser.add_argument("--model_base_path", metavar="DIR", type=Path, required=True, help="the folder of versions")
    options: list[tuple[str, str, Callable[[str], Any], Any, str]] = [
        ("--model_name", "NAME", _name, "default", "the model's name in URLs"),
        ("--rest_api_port", "PORT", _between(0, 65535), 8501, "the port; 0 takes a free one"),
        ("--host", "ADDRESS", str, "127.0.0.1", "the address to listen on; 0.0.0.0 lets other machines in"),
        ("--rest_api_timeout_in_ms", "MS", _between(1, 2**31), 30_000, "the time that one request may take"),
        ("--rest_api_num_threads", "N", _between(1, 1024), 16, "how many requests may run at once"),
        ("--max_body_bytes", "N", _between(1, 2**40), 16 << 20, "the size that one request may have"),
        ("--file_system_poll_wait_seconds", "S", _between(0, 2**20, float), 1, "how often DIR is read; 0 is once"),
    ]
    for flag, metavar, kind, default, text in options:
        parser.add_argument(flag, metavar=metavar, type=kind, default=default, help=f"{text} (default: %(default)s)")
    parser.add_argument("--port", type=_no_grpc, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    """Serve until told to stop."""
    extras.require("serve", "The server", "starlette", "uvicorn")
    import logging

    from autograph.serving import application, server

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    seconds = arguments.rest_api_timeout_in_ms / 1000
    server.serve(
        arguments.model_name,
        arguments.model_base_path,
        arguments.host or "127.0.0.1",  # To a socket, an empty address means every one.
        arguments.rest_api_port,
        arguments.file_system_poll_wait_seconds,
        application.Limits(arguments.max_body_bytes, seconds, arguments.rest_api_num_threads),
    )


def _between(least: int, most: int, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {least} and {most}")
        return kind(text)

    return number


def _name(text: str) -> str:
    if not re.fullmatch(r"[^/:]+", text):
        raise argparse.ArgumentTypeError("a name must not be empty, or hold / or :")
    return text


def _no_grpc(text: str) -> None:
    raise argparse.ArgumentTypeError("gRPC is not offered; use --rest_api_port")
