"""`for item in tqdm(items)`. The loop goes over the items themselves, and host calls move the bar."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

from autograph.operators import builtins, comprehensions, host_calls, iteration
from autograph.operators.known import Origin
from autograph.operators.ranges import StagedRange
from autograph.tracing.composite import Composite
from autograph.tracing.staging.branches import branch


def makes_a_bar(callee: Any, origin: Origin, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a call wraps an iterable in a progress bar."""
    has_items = (args[0] if args else kwargs.get("iterable")) is not None
    return origin.package == "tqdm" and has_items and (isinstance(callee, type) or origin.qualname == "trange")


def bar(callee: Any, origin: Origin, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The placeholder for such a bar, which can be iterated."""
    options = dict(kwargs)
    if origin.qualname == "trange":
        callee, args = callee.__globals__["tqdm"], [builtins.range_(*args)]
    items, *rest = args or [options.pop("iterable")]
    # Only the run knows whether a dataset has a length, so the bar is left to ask it.
    shown = items if isinstance(items, Composite) and not isinstance(items, StagedRange) else None
    if shown is None and len(rest) < 2 and options.get("total") is None and isinstance(items, (Sized, StagedRange)):
        options["total"] = builtins.len_(items)
    placeholder = host_calls.host_call(callee, origin, callee, (shown, *rest), options)
    placeholder._result.items = lambda bar: comprehensions.generator(_Counted(bar, items))
    return placeholder


class _Counted(iteration.Deferred):
    def __init__(self, bar: Any, items: Any) -> None:
        self._bar, self._items = bar, items

    def _advance(self) -> None:
        self._bar.update()

    def run(self, body: iteration.Body, control: iteration.Control) -> None:
        def counted(item: Any) -> None:
            body(item)
            branch(control.goes_on(), self._advance, lambda: None)  # A bar counts an item when the next is asked for.

        iteration.drive(self._items, counted, control, False)
        self._bar.close()

    def items(self) -> Iterator[Any]:
        for item in iteration.python_items(self._items):
            yield item
            self._advance()
        self._bar.close()
