"""The events that converted code reports to the trace in progress."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograph.tracing.places import Place, Snapshot


class Watcher:
    """The interface for the events of a trace. This base class ignores them all."""

    def ran(self, function: FunctionType) -> None:
        """One of the user's functions is about to run."""

    def handed(self, callee: Any, package: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Code that is not converted is about to be called, now or by the run."""

    def looked_up(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], label: str, library: str
    ) -> None:
        """The trace depends on what a call gives. It reads a cache, or the state of the library that is named."""

    def found(self, label: str, value: Any) -> None:
        """Such a call has given a value, which is older than the trace."""

    def left_to_the_run(self, library: str, signals: bool) -> None:
        """A host call may change a library's state. If it `signals`, it lets another thread go on."""

    def initialising(self, what: str) -> None:
        """A call that is not known is about to be made, on the grounds that a Variable is being created."""

    def printed(self, write: Callable[[], None]) -> None:
        """Output that happens once for each trace, and so should not if the trace is thrown away."""
        write()

    def has_changed(self, reachable: Snapshot) -> bool:
        """Whether the trace has changed any of the places in a snapshot."""
        return False

    def keep(self, changes: Mapping[Place, Any]) -> None:
        """These changes were made once and for all, and are not the trace's to undo or repeat."""

    def outlives(self, thing: Any) -> bool:
        """Whether the object is older than the trace, and so will be used after it."""
        return False

    def iterated(self, iterable: Any) -> None:
        """Python is about to loop over an object."""

    def created(self, variable: Any, eagerly: bool = False) -> None:
        """A Variable is being created: by the traced code, or `eagerly`, as under `init_scope`."""

    def region_opened(self, snapshot: Snapshot) -> None:
        """A branch or a loop is about to be traced."""

    def region_traced(self) -> None:
        """A branch or a loop's body has been traced, and what it changed is about to be undone."""

    def python_branch(self, body: Callable[[], Any]) -> Any:
        """Run a branch that a Python value chose."""
        return body()
