"""Packages that only an extra installs."""

from __future__ import annotations

import importlib

DISTRIBUTION = "autograph-jit"


def require(extra: str, purpose: str, *modules: str) -> None:
    """Import the modules, or raise an ImportError that names the command which installs them."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            command = f"pip install '{DISTRIBUTION}[{extra}]'"
            raise ModuleNotFoundError(
                f"{purpose} needs the package {error.name}, which is not installed. Fix: {command}", name=error.name
            ) from None
