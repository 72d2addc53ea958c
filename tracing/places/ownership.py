"""Telling the user's code from libraries, whose functions are never converted and whose objects are not looked into."""

from __future__ import annotations

import functools
import os
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tracing.context import is_ours

_OURS = frozenset({"autograph", "tracing", "runtime"})
# Large packages that never branch on our tensors. Any other installed package counts as the user's.
_PACKAGES = frozenset(
    [
        "numpy",
        "scipy",
        "pandas",
        "matplotlib",
        "sklearn",
        "PIL",
        "tqdm",
        "rich",
        "tensorflow",
        "keras",
        "jax",
        "jaxlib",
        "torch",
        "transformers",
        "huggingface_hub",
        "requests",
        "httpx",
        "numba",
        "llvmlite",
        "cupy",
        "ray",
        "google",
        "onnx",
        "gast",
        "astunparse",
        "pytest",
        "_pytest",
        "pluggy",
        "hypothesis",
        "IPython",
        "ipykernel",
        "coverage",
    ]
)
_STANDARD_FOLDER = os.path.join(os.path.dirname(os.__file__), "")
_IMMUTABLE_TYPE = 1 << 8


def is_library(thing: Any) -> bool:
    """Whether a function, class or module, or the class of any other object, belongs to Python, NumPy or us."""
    kind = type(thing)
    if kind is FunctionType:
        return is_library_code(thing.__code__)
    if issubclass(kind, ModuleType):
        return _is_library_module(thing)
    cls = thing if issubclass(kind, type) else kind
    if cls.__flags__ & _IMMUTABLE_TYPE:
        return True
    name = cls.__module__
    # Classes that `make_dataclass`, `new_class` or `ABCMeta` made for the user claim to come from those modules.
    if name in ("types", "abc", "builtins"):
        return getattr(sys.modules[name], cls.__name__, None) is cls
    return isinstance(name, str) and name in sys.modules and _is_library_module(sys.modules[name])


def is_library_code(code: CodeType) -> bool:
    """Whether the code comes from a library's file."""
    return _is_library_file(code.co_filename)


def _is_library_module(module: Any) -> bool:
    namespace = getattr(module, "__dict__", {})
    if isinstance(path := namespace.get("__file__"), str):
        return _is_library_file(path)
    package = str(namespace.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names or package in _PACKAGES or package in _OURS


@functools.lru_cache(maxsize=4096)
def _is_library_file(path: str) -> bool:
    if is_ours(path) or path.startswith("<frozen "):
        return True
    folders = path.split(os.sep)
    for marker in ("site-packages", "dist-packages"):
        if marker in folders[:-1]:
            return folders[folders.index(marker) + 1].removesuffix(".py") in _PACKAGES
    return path.startswith(_STANDARD_FOLDER)
