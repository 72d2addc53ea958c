"""Telling the user's code and objects from a library's, whose functions are never converted and hold no places.

An installed package counts as the user's, since it may branch on tensors, unless it is one of the few known not to.
"""

from __future__ import annotations

import collections
import os
import sys
import types
from types import CodeType, FunctionType, ModuleType
from typing import Any

from autograph.tracing.source_files import NEVER_CONVERTED, installed_package, is_library_file

OUR_PACKAGE = "autograph"
_PURE_PACKAGES = frozenset(
    "abc base64 binascii bisect builtins cmath collections colorsys contextlib copy copyreg dataclasses datetime "  # noqa: SIM905
    "decimal enum fractions functools heapq inspect itertools json keyword math numbers numpy operator re reprlib "
    "scipy statistics string struct textwrap types typing unicodedata".split()
)
_IMPURE_MODULES = tuple(
    "numpy.ctypeslib numpy.f2py numpy.lib._datasource numpy.lib._npyio numpy.lib.npyio numpy.random scipy.datasets "  # noqa: SIM905
    "scipy.integrate._ode. scipy.io scipy.stats._qmc scipy.stats._sampling scipy.stats._unuran".split()
)
# Their objects are written in Python, and keep all their state in attributes.
_PURE_CLASS_PACKAGES = ("json", "numpy", "scipy", "string", "textwrap")
_PLAIN_HOLDERS = (types.SimpleNamespace, collections.UserDict, collections.UserList, collections.ChainMap)
_SETTINGS = {
    ("argparse", "Namespace"),
    *(("configparser", name) for name in ("ConfigParser", "RawConfigParser", "SectionProxy")),
}
_IMMUTABLE_TYPE = 1 << 8

TRAMPOLINES = os.path.join(os.path.dirname(__file__), "<trampoline>")
"""The file that trampolines claim to come from. The last constant of each is the code that it stands in for."""


def is_library(thing: Any) -> bool:
    """Whether a function, class or module, or the class of any other object, belongs to Python, NumPy or us."""
    kind = type(thing)
    if kind is FunctionType:
        return is_library_code(original_code(thing))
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
    return is_library_file(code.co_filename)


def is_installed(code: CodeType) -> bool:
    """Whether the code comes from an installed package. What it reaches is followed only once it has run."""
    return installed_package(code.co_filename) is not None


def is_our_class(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] == OUR_PACKAGE and is_library(kind)


def holds_places(kind: type) -> bool:
    """Whether the attributes of a class's instances are places."""
    return (
        not is_library(kind)
        or issubclass(kind, _PLAIN_HOLDERS)
        or getattr(kind, "_holds_places", False)
        or (kind.__module__, kind.__name__) in _SETTINGS
        or is_pure_class(kind)
    )


def is_pure_module(name: str) -> bool:
    """Whether the functions of a library's module, with few exceptions, use nothing but their arguments."""
    package = str(name).lstrip("_").partition(".")[0]
    return package in _PURE_PACKAGES and not f"{name}.".startswith(_IMPURE_MODULES)


def is_pure_class(kind: type) -> bool:
    """Whether a library's class is one like SciPy's splines, whose methods are pure and may read any attribute."""
    if kind.__flags__ & _IMMUTABLE_TYPE or not kind.__dictoffset__ or hasattr(kind, "__enter__"):
        return False
    module = str(kind.__module__)
    return (
        module.partition(".")[0] in _PURE_CLASS_PACKAGES
        and is_pure_module(module)
        and not issubclass(kind, BaseException)
    )


def original_code(function: FunctionType) -> CodeType:
    """A function's own code, even while a trace has put a trampoline in its place."""
    code = function.__code__
    return code.co_consts[-1] if code.co_filename == TRAMPOLINES else code


def is_converted(code: CodeType) -> bool:
    """Whether conversion made the code."""
    return bool(code.co_consts) and getattr(code.co_consts[-1], "__name__", None) == "autograph.operators"


def _is_library_module(module: Any) -> bool:
    namespace = getattr(module, "__dict__", {})
    if isinstance(path := namespace.get("__file__"), str):
        return is_library_file(path)
    package = str(namespace.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names or package in NEVER_CONVERTED or package == OUR_PACKAGE
