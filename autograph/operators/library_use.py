"""The record of how one trace, with those nested in it, has used libraries."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from autograph.runtime.graph import Graph
from autograph.tracing.context import state
from autograph.tracing.places import Snapshot

if TYPE_CHECKING:
    from autograph.operators.host_calls import Result


@dataclasses.dataclass
class LibraryUse:
    """The library objects and host calls of one trace, and the library calls that are running."""

    graph: Graph | None = None
    before: Snapshot = dataclasses.field(default_factory=Snapshot)
    """It holds the objects that are older than the trace."""
    results: list[Result] = dataclasses.field(default_factory=list)
    """The results of host calls that later ones use."""
    has_host_calls: bool = False
    """Whether there has been one that a later call could depend on."""
    locks_held: int = 0
    libraries_entered: int = 0
    """How many known calls are running. The code that they call back must give them no placeholder."""
    is_as_written: bool = False
    """Whether the running code was not to be converted, so that only Python values may decide its branches."""
    _made: dict[int, tuple[Any, Graph | None]] = dataclasses.field(default_factory=dict)

    def note_made(self, thing: Any, graph: Graph | None) -> None:
        self._made.setdefault(id(thing), (thing, graph))

    def is_made(self, thing: Any) -> bool:
        """Whether a known call made a library's object. It then exists only while tracing."""
        return id(thing) in self._made

    def is_made_here(self, thing: Any) -> bool:
        """Whether that was under the same tensor conditions, so that it is used once each time that it is made."""
        return id(thing) in self._made and self._made[id(thing)][1] is state.graph


def library_use() -> LibraryUse:
    """The record of the trace in progress."""
    return state.library_use or LibraryUse()


@contextlib.contextmanager
def written_as(is_as_written: bool) -> Iterator[None]:
    """Set `is_as_written` for a while."""
    log = library_use()
    outer, log.is_as_written = log.is_as_written, is_as_written
    try:
        yield
    finally:
        log.is_as_written = outer


@contextlib.contextmanager
def inside_a_library() -> Iterator[None]:
    """Count a known call while it runs."""
    log = library_use()
    try:
        log.libraries_entered += 1
        yield
    finally:
        log.libraries_entered -= 1


@contextlib.contextmanager
def kept(before: Snapshot) -> Iterator[None]:
    """Start a record, unless this trace or one that calls it has one."""
    root, outer = state.graph, state.library_use
    while root is not None and root.parent is not None:
        root = root.parent
    is_new = outer is None or outer.graph is not root
    try:
        state.library_use = LibraryUse(root, before) if is_new else outer
        yield
    finally:
        state.library_use = outer
