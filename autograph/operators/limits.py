"""`set_loop_options` in a loop that could not be converted, such as one that yields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any


class Limit:
    """Counts the iterations of such a loop, from its start to its end."""

    _holds_places = True

    def __init__(self) -> None:
        self._iterations, self._maximum = 0, None

    def forbids_iteration(
        self,
        parallel_iterations: Any = None,
        swap_memory: Any = None,
        maximum_iterations: Any = None,
        shape_invariants: Any = None,
    ) -> bool:
        """Stands for `set_loop_options`. Only the first iteration can have begun before the limit was known."""
        self._maximum = None if maximum_iterations is None else int(maximum_iterations)  # type: ignore[assignment]
        is_forbidden = not self.allows_iteration()
        self._iterations += 1
        return is_forbidden

    def allows_iteration(self) -> bool:
        return self._maximum is None or self._iterations < self._maximum

    def items(self, iterable: Iterable[Any]) -> Iterator[Any]:
        for item in iterable:
            yield item
            if not self.allows_iteration():
                return
