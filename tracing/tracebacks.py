"""Tracebacks and call stacks as the user wrote them, without our frames or the generated ones."""

from __future__ import annotations

import collections
import opcode
import os
import sys
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import TypeVar

from autograph.runtime.errors import Location
from autograph.tracing.source_files import is_ours, is_users

BLOCK = "<block>"
"""The name of a parameter that only generated functions have. They stand for a part of the function around them."""

ENTRY = "_traced_call"
"""The name of our function that calls the user's, at the start of a trace."""

_LEAST_RECURSION = 8

_Error = TypeVar("_Error", bound=BaseException)


def clean(error: _Error) -> _Error:
    """Leave one entry for each of the user's calls, on the line that it had reached.

    With AUTOGRAPH_TRACEBACKS=full, every entry stays.
    """
    if os.environ.get("AUTOGRAPH_TRACEBACKS") == "full":
        return error
    seen: set[int] = set()
    pending: list[BaseException | None] = [error]
    for each in pending:
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = _cleaned(each.__traceback__)
            pending += [each.__cause__, each.__context__]
    return error


def _cleaned(entry: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while entry is not None:
        code = entry.tb_frame.f_code
        if BLOCK in code.co_varnames and kept and kept[-1].tb_frame.f_code.co_qualname == code.co_qualname:
            kept.pop()
        if not is_ours(code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def raised_by_us(error: BaseException) -> bool:
    """Whether the error's innermost frame is ours, and was not just applying an operator for the user."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None or not is_ours((code := entry.tb_frame.f_code).co_filename):
        return False
    return opcode.opname[code.co_code[entry.tb_lasti]] != "BINARY_OP"


def raised_at(error: BaseException) -> Location | None:
    """The innermost line of the user's in the error's traceback."""
    location, entry = None, error.__traceback__
    while entry is not None:
        if is_users(code := entry.tb_frame.f_code):
            location = Location(code.co_filename, entry.tb_lineno, code.co_name)
        entry = entry.tb_next
    return location


def recursing(error: BaseException | None = None) -> Location | None:
    """The line on which one of the user's functions calls itself most often, on the stack or in a traceback."""
    frames = list(traceback.walk_stack(sys._getframe()))
    # A decorated function that calls itself enters anew at each level, so the trace begins at the outermost entry.
    del frames[
        max((at for at, (frame, _) in enumerate(frames) if frame.f_code.co_name == ENTRY), default=len(frames)) :
    ]
    frames += traceback.walk_tb(error.__traceback__) if error else ()
    calls = collections.Counter(f.f_code for f, _ in frames if is_users(f.f_code) and BLOCK not in f.f_code.co_varnames)
    for code, count in calls.most_common(1):
        if count >= _LEAST_RECURSION:
            line = next(line for frame, line in frames if frame.f_code is code)
            return Location(code.co_filename, line, code.co_name)
    return None


def user_frames() -> Iterator[FrameType]:
    """The running frames that are not ours, from the innermost to the one where the trace began."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != ENTRY:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def call_stack() -> tuple[tuple[int, int], ...]:
    """A key for the line that is running together with the calls that led to it."""
    return tuple((id(frame.f_code), frame.f_lineno) for frame in user_frames())
