"""Finding the function that a command names."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from autograph.tracing.source_files import is_ours


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the argument that names a function."""
    parser.add_argument("target", metavar="FILE.py:NAME", help="a function; MODULE:NAME and dotted names work too")


@contextlib.contextmanager
def found(target: str) -> Iterator[Callable[..., Any]]:
    """The function that is named. What the user's code prints meanwhile goes to standard error, apart from ours."""
    with contextlib.redirect_stdout(sys.stderr):
        function = _find(target)
        try:
            yield function
        except (Exception, SystemExit) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            if is_ours(last.filename) or 'File "' in str(error):
                raise
            # With no traceback beside it, Python's own message can be as little as the key that was missing.
            raise ValueError(f"{last.filename}:{last.lineno} raised {type(error).__name__}: {error}") from error


def _find(target: str) -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise ValueError(f"{target!r} does not name a function. Write FILE.py:NAME or MODULE:NAME.")
    is_file = source.endswith(".py")
    if is_file and not os.path.isfile(source):
        raise ValueError(f"There is no file called {source}.")
    sys.path.insert(0, os.path.dirname(os.path.abspath(source)) if is_file else os.getcwd())
    try:
        member: Any = _run_file(os.path.abspath(source)) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"Importing {source} failed with {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(member, part):
            raise ValueError(f"{source} has nothing called {name}.")
        member = getattr(member, part)
    if not callable(member):
        raise ValueError(f"{name} is not a function, but of type {type(member).__name__}.")
    return member


def _run_file(path: str) -> ModuleType:
    name = os.path.basename(path).removesuffix(".py")
    spec = importlib.util.spec_from_file_location(f"{name}_" if name in sys.modules else name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
