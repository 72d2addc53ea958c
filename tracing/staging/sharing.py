"""Which storages may be the same memory, because a join has copied one into another.

Where a branch or a loop decides which array a name has, the join gives the name a new storage with a copy of the
elements. The copy and its originals are *may-aliases*. Nothing can tell them apart until one is written and another
is then read. Such a read ends the trace, and the next one keeps the original apart: the name is then a choice between
the arrays themselves, which is exact but costs a branch at each use.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.tracing.context import current_trace, user_location
from autograph.tracing.errors import Miscopied, MutationError, explain, unmissable

births = itertools.count()


class Memory:
    """What is known of one storage's memory."""

    def __init__(self, label: str | None = None) -> None:
        location = user_location()
        self.label = label or f"the array that is made at {location.brief if location else 'the start'}"
        self.aliases: set[Memory] = set()
        self.outdated_by: Memory | None = None  # The may-alias that has been written since.
        self.born = next(births)
        self.is_used = self.is_written = self.is_returned = False
        self.is_callers = False  # Whether it is that of an array from outside the call.
        self.is_constant = False  # Whether it is the image of a real array, which a write would not reach.
        self.refusal: Callable[[], Exception] | None = None  # Makes the error for a write, if it is a tensor's.
        self.is_partly_copied = False  # Whether a copy was made of a view of it, so that no `origin` stands for that.

    @property
    def is_kept_apart(self) -> bool:
        return self.label in current_trace().labels_kept_apart

    def read(self) -> None:
        if self.outdated_by is not None:
            raise conflict(self, self.outdated_by)
        self.is_used = True
        log().events.append(_Event("read", self))

    def write(self) -> None:
        if self.refusal is not None:
            raise self.refusal()
        if any(memory.is_constant for memory in (self, *self.aliases)):
            raise unreachable_write()
        self.is_written = True
        log().events.append(_Event("written", self))
        for alias in self.aliases:
            alias.outdate(self)

    def outdate(self, writer: Memory) -> None:
        if self.outdated_by is None:
            self.outdated_by = writer
            log().events.append(_Event("outdated", self))

    def may_be(self, other: Memory) -> bool:
        return other is self or other in self.aliases

    def join(self, others: Iterable[Memory]) -> None:
        """Note more may-aliases."""
        for other in set(others) - {self}:
            self.aliases.add(other)
            other.aliases.add(self)

    def copies(self, original: Memory) -> None:
        self.join([original, *original.aliases])


class _Event(NamedTuple):
    kind: str
    memory: Memory


class Log:
    """The reads and writes of one trace, in order."""

    def __init__(self) -> None:
        self.events: list[_Event] = []
        self.lists: Memory | None = None

    def rewind(self, length: int) -> None:
        """Forget what a loop's body did, since it is about to be traced again."""
        for kind, memory in self.events[length:]:
            if kind == "outdated":
                memory.outdated_by = None
        del self.events[length:]

    @contextlib.contextmanager
    def set_aside(self, length: int) -> Iterator[None]:
        """Put the events of this block before all but the first `length`."""
        later = self.events[length:]
        outdated = [(memory, memory.outdated_by) for kind, memory in later if kind == "outdated"]
        self.rewind(length)
        yield
        self.events += later
        for memory, writer in outdated:
            memory.outdated_by = writer


def log() -> Log:
    trace = current_trace()
    trace.array_log = trace.array_log or Log()
    return trace.array_log


def lists() -> Memory:
    """Stands for all the items of dynamic lists. They are copies too, and no choice could take their place."""
    if (memory := log().lists) is None:
        memory = log().lists = Memory("a list whose length depends on the data")
        memory.born = -1
    return memory


def conflict(reader: Memory, writer: Memory) -> Exception:
    """What ends a trace in which a copy would show."""
    suspects = sorted({reader, writer, *(reader.aliases & writer.aliases)}, key=lambda memory: memory.born)
    if log().lists not in (reader, writer):
        for memory in (each for each in suspects if each is not log().lists and not each.is_kept_apart):
            return unmissable(Miscopied({memory.label}))
    return unmissable(
        MutationError(
            explain(
                f"An array is changed while it may also be {'in ' * (reader is log().lists)}{reader.label}.",
                "The data decides whether it is, so the graph holds a copy, which would miss the change.",
                "keep a `.copy()` of the array, or write to one array with `a[:] = ...`.",
            )
        )
    )


def unreachable_write(action: str = "changes") -> Exception:
    """The staging error for a write to a real array, or for handing on a way to make one."""
    return unmissable(
        MutationError(
            explain(
                f"The function {action} an array that it has only the values of.",
                "The array belongs to a library's object or to another function, and the graph holds a copy.",
                "pass the array as an argument, or use a `.copy()` of it.",
            )
        )
    )


Copies = Mapping[int, Memory]
"""By the id of the abstract value that carried each, the memory that a join has made."""

Originals = Sequence[Sequence[tuple[int, Memory]]]
"""For each path into a join, the memory that went into each abstract value."""


def joined(copies: Copies, paths: Originals, heads: Copies, is_entered: bool = False) -> set[tuple[int, Any]]:
    """Give a join's copies their may-aliases. `heads` are the copies that a loop's body began with.

    If a loop `is_entered` in every run, its results can come only from the last path, which is its body.
    The result pairs the key of each copy with the keys of its fellows, and the memory, that it may be.
    """
    keys = {memory: key for key, memory in heads.items()}
    pairs: set[tuple[int, Any]] = set()

    def standing_for(memory: Memory) -> set[Memory]:
        """The memory itself, and what it may be, through the heads as well."""
        direct = {memory, *memory.aliases}
        begun = {keys[each] for each in direct if each in keys}
        return direct | {heads[other] if type(other) is int else other for key, other in pairs if key in begun}

    def brought_by(originals: Sequence[tuple[int, Memory]]) -> set[tuple[int, Any]]:
        found: set[tuple[int, Any]] = set()
        for key, memory in originals:
            found |= {(key, other) for other in standing_for(memory) if other not in keys}
        for (key, first), (other, second) in itertools.permutations(originals, 2):
            through = {(keys.get(a), keys.get(b)) for a in (first, *first.aliases) for b in (second, *second.aliases)}
            if key != other and (second in standing_for(first) or first in standing_for(second) or pairs & through):
                found.add((key, other))
        return found

    while not (found := set().union(*map(brought_by, paths))) <= pairs:
        pairs |= found
    for made, possible in ((copies, brought_by(paths[-1]) if is_entered else pairs), (heads, pairs)):
        for key, other in possible:
            if key in made and (type(other) is not int or other in made):
                made[key].join([made[other] if type(other) is int else other])
    return pairs


def require_repeatable(start: int, events: Sequence[_Event], heads: Copies, pairs: set[tuple[int, Any]]) -> None:
    """Check a loop's body, whose reads also come after its writes. Older memory was born before `start`."""
    read = {memory for kind, memory in events if kind == "read"}
    changed = {memory for kind, memory in events if kind != "read"}
    older = {memory for memory in read | changed if memory.born <= start and memory not in heads.values()}
    may_be = {(memory, alias) for memory in older for alias in memory.aliases & older}
    for key, other in (pair for pair in pairs if pair[0] in heads):
        if type(other) is int or other.born <= start:
            alias = heads[other] if type(other) is int else other
            may_be |= {(heads[key], alias), (alias, heads[key])}
    for memory in older & read:
        if memory.outdated_by is not None:
            raise conflict(memory, memory.outdated_by)
    for writer, reader in may_be:
        if writer in changed and reader in read:
            raise conflict(reader, writer)
    for writer, reader in may_be:
        if writer in changed:
            reader.outdate(writer)
