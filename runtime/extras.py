"""Packages that only an extra installs."""

from __future__ import annotations

import importlib


def how_to_install(extra: str) -> str:
    """The instruction for installing an extra. It gives a path, since no package index has this project's name."""
    return f"in your checkout of autograph, run pip install '.[{extra}]'"


def require(extra: str, purpose: str, *modules: str) -> None:
    """Import the modules, or raise an ImportError that names the command which installs them."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"{purpose} needs the package {error.name}, which is not installed. Fix: {how_to_install(extra)}",
                name=error.name,
            ) from None
