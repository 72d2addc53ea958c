"""Whose a source file is: ours, a library's, or the user's."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from types import CodeType

import numpy as np

from autograph import runtime

NEVER_CONVERTED = frozenset(
    "numpy scipy pandas matplotlib sklearn PIL tqdm rich tensorflow keras jax jaxlib torch transformers "  # noqa: SIM905
    "huggingface_hub requests httpx numba llvmlite cupy ray google onnx gast astunparse pytest _pytest pluggy "
    "hypothesis IPython ipykernel coverage".split()
)

# An editable install may leave the three packages side by side.
_PACKAGES = (sys.modules["autograph"].__path__[0], os.path.dirname(__file__), runtime.__path__[0])
_OUR_FOLDERS = tuple(os.path.join(folder, "") for folder in _PACKAGES)
# `pip install --target` puts packages in a folder of any name.
_NUMPYS_SITE = os.path.join(os.path.dirname(os.path.dirname(np.__file__)), "")
_STANDARD_FOLDER = os.path.join(os.path.dirname(os.__file__), "")


def is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDERS) or filename == contextlib.__file__


def is_users(code: CodeType) -> bool:
    """Whether an error may quote the code: it is not ours, nor a library's, nor what `dataclasses` has written."""
    return not is_library_file(code.co_filename) and not code.co_qualname.startswith("__create_fn__.")


@functools.lru_cache(maxsize=4096)
def is_library_file(path: str) -> bool:
    if is_ours(path) or path.startswith("<frozen "):
        return True
    package = installed_package(path)
    return path.startswith(_STANDARD_FOLDER) if package is None else package in NEVER_CONVERTED


@functools.lru_cache(maxsize=4096)
def installed_package(path: str) -> str | None:
    folders = path.split(os.sep)
    for marker in ("site-packages", "dist-packages"):
        if marker in folders[:-1]:
            return folders[folders.index(marker) + 1].removesuffix(".py")
    return path[len(_NUMPYS_SITE) :].split(os.sep)[0].removesuffix(".py") if path.startswith(_NUMPYS_SITE) else None
