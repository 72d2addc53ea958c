"""What the kernels of a program and the host agree on: the slots of its memory, and the words of its frame.

The *frame* is a few words on the device. It holds the scalars that kernels compute, and the error word.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from autograph.runtime.cpu import slots
from autograph.runtime.cuda import patterns
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Check, Host, Program

ERROR = 0  # The number of the failure, counted from 1. Once it is set, every kernel returns at once.
RESUME = 1  # Where a loop's kernel stopped to let Ctrl-C in, or 0 if it finished.


class Failure(NamedTuple):
    """A way for a kernel to fail, and the words that say why: a Check's values, or each array's address and sizes."""

    statement: Check | Host
    words: list[int]


class Layout:
    """The numbers of a program's slots and of its frame's words. It fills as kernels are printed."""

    def __init__(self, program: Program) -> None:
        self.registers = patterns.registers(program)
        self.slots: dict[Hashable, int] = {}
        self.words: dict[Hashable, int] = {"error": ERROR, "resume": RESUME}
        self.results: set[Expression] = set()  # The symbols that kernels define.
        self.failures: list[Failure] = []
        self._shared = slots.lay_out(program).slots

    def key(self, buffer: Buffer) -> Hashable:
        """Buffers that are needed at different times share a slot, if C may take them for the same type."""
        number = self._shared.get(buffer.home)
        return buffer.home if number is None else (number, buffer.dtype)

    def slot(self, buffer: Buffer) -> int:
        return self.numbered(self.key(buffer))

    def numbered(self, key: Hashable) -> int:
        return self.slots.setdefault(key, len(self.slots))

    def word(self, key: Hashable) -> int:
        return self.words.setdefault(key, len(self.words))

    @property
    def needs_frame(self) -> bool:
        return len(self.words) > 2 or bool(self.failures)
