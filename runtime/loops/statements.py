"""Statements, and the program that they make up.

A *kernel* is a `For` that no other `For` holds. Kernels cannot fail: whatever could is ruled out first, by a `Check`
between them. A *register* is an array of rank 0, which back ends keep out of memory.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from autograph.runtime.cells import Cell
from autograph.runtime.errors import Location
from autograph.runtime.foreign import ForeignFunction
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import Expression

if TYPE_CHECKING:
    from autograph.runtime.graph import Node

Block = list["Statement"]
InputAxis = tuple[int, int]  # The position of an input, and an axis.
Example = Sequence[tuple[int, ...] | int]  # For each argument of a call: its value if an integer, or else its shape.
_WEIGHTS = {"maths": 12, "div": 3, "rem": 8}


class Footprint(NamedTuple):
    """The symbols and buffers that a statement touches, at any depth."""

    uses: frozenset[Expression]  # Symbols that are defined outside it.
    defines: frozenset[Expression]  # Symbols that it defines for the statements after it.
    reads: frozenset[Buffer]
    writes: frozenset[Buffer]


class Statement:
    """Statements are never changed once they are in a block: a pass makes new ones."""

    operands: ClassVar[tuple[str, ...]] = ()  # The fields that hold an expression, or a tuple of them.
    regions: ClassVar[tuple[str, ...]] = ()  # The fields that hold a block.

    def expressions(self) -> list[Expression]:
        """Those that it evaluates itself."""
        fields = [getattr(self, name) for name in self.operands]
        return [x for field in fields for x in (field if isinstance(field, tuple) else (field,))]

    def blocks(self) -> list[Block]:
        return [getattr(self, name) for name in self.regions]

    def defines(self) -> Iterable[Expression]:
        return ()

    def binds(self) -> Iterable[Expression]:
        """Symbols that have a value only inside it."""
        return ()

    def reads(self) -> Iterable[Array]:
        """Arrays that it reads other than through its expressions."""
        return ()

    def writes(self) -> Iterable[Array]:
        return ()

    def changed(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)  # type: ignore[type-var]

    def with_blocks(self, change: Callable[[Block], Block]) -> Self:
        return self.changed(**{name: change(getattr(self, name)) for name in self.regions}) if self.regions else self

    def with_expressions(self, change: Callable[[Expression], Expression]) -> Self:
        """The statement with each of its own expressions changed, and not those in its blocks."""
        fields = {name: getattr(self, name) for name in self.operands}
        return self.changed(
            **{name: tuple(map(change, x)) if isinstance(x, tuple) else change(x) for name, x in fields.items()}
        )

    def rewritten(self, change: Callable[[Expression], Expression]) -> Self:
        """The statement with every expression changed, at any depth."""
        return self.with_expressions(change).with_blocks(lambda block: [inner.rewritten(change) for inner in block])

    @functools.cached_property
    def own_footprint(self) -> Footprint:
        """What it touches apart from its blocks."""
        expressions, written, defined = self.expressions(), list(self.writes()), frozenset(self.defines())
        read = frozenset(self.reads()).union(*[x.arrays for x in expressions])
        uses = frozenset().union(*[x.symbols for x in (*expressions, *read, *written)]) - {*self.binds(), *defined}
        return Footprint(uses, defined, _buffers(read), _buffers(written))

    @functools.cached_property
    def footprint(self) -> Footprint:
        own = self.own_footprint
        if not self.regions:
            return own
        inner = [child.footprint for block in self.blocks() for child in block]
        local = frozenset(self.binds()).union(*[part.defines for part in inner])
        return Footprint(
            own.uses | (frozenset().union(*[part.uses for part in inner]) - local),
            own.defines,
            own.reads.union(*[part.reads for part in inner]),
            own.writes.union(*[part.writes for part in inner]),
        )

    @functools.cached_property
    def own_weight(self) -> int:
        """About how many instructions it takes, apart from its blocks."""
        return 1 + sum(_WEIGHTS.get(x.op, 1) for x in scalar.walk(self.expressions(), lambda x: bool(x.operands)))

    @functools.cached_property
    def weight(self) -> int:
        return self.own_weight + sum(child.weight for block in self.blocks() for child in block)

    @functools.cached_property
    def accesses(self) -> list[Expression]:
        """Every load and every store's target, at any depth."""
        loads = [x for x in scalar.walk(self.expressions(), lambda x: bool(x.arrays)) if x.op == "load"]
        loads += [self.target] if isinstance(self, Store) else []
        return loads + [access for block in self.blocks() for child in block for access in child.accesses]


def _buffers(arrays: Iterable[Array]) -> frozenset[Buffer]:
    return frozenset([array.buffer for array in arrays])


def walk(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, each before those inside it."""
    for each in block:
        yield each
        for inner in each.blocks():
            yield from walk(inner)


def kernels(block: Block) -> Iterator[For]:
    for each in block:
        if isinstance(each, For):
            yield each
        else:
            for inner in each.blocks():
                yield from kernels(inner)


@dataclasses.dataclass(eq=False)
class Let(Statement):
    """Name the value that an expression has at this point."""

    symbol: Expression
    value: Expression
    operands = ("value",)

    def defines(self) -> Iterable[Expression]:
        return (self.symbol,)


@dataclasses.dataclass(eq=False)
class Fetch(Statement):
    """Name the value of a scalar that another thread may set. It counts as a write, so that no pass moves it."""

    symbol: Expression
    source: Array

    def defines(self) -> Iterable[Expression]:
        return (self.symbol,)

    def reads(self) -> Iterable[Array]:
        return (self.source,)

    writes = reads


@dataclasses.dataclass(eq=False)
class Store(Statement):
    """Write one element of an array."""

    target: Expression  # The load that would read the element.
    value: Expression
    operands = ("target", "value")

    def expressions(self) -> list[Expression]:
        return [*self.target.operands, self.value]

    def writes(self) -> Iterable[Array]:
        return (self.target.detail,)


@dataclasses.dataclass(eq=False)
class Reduce(Statement):
    """Combine `value` over the iterations of the enclosing `For`, in any order. `symbol` names it afterwards."""

    symbol: Expression
    combine: str  # An operation of the scalar language.
    neutral: Expression
    value: Expression
    operands = ("value",)


@dataclasses.dataclass(eq=False)
class Dot(Statement):
    """Name the sum of `left * right` over `index` below `extent`.

    It stands in the innermost of a perfect nest of loops, of which the last two are over rows and columns. Both
    operands are loads with fixed strides; `left` does not depend on the column, nor `right` on the row.
    """

    symbol: Expression
    index: Expression
    extent: Expression
    left: Expression
    right: Expression
    operands = ("extent", "left", "right")

    def defines(self) -> Iterable[Expression]:
        return (self.symbol,)

    def binds(self) -> Iterable[Expression]:
        return (self.index,)


@dataclasses.dataclass(eq=False)
class For(Statement):
    """Run the body for each index below `extent`: unless it is `serial`, in any order or all at once."""

    index: Expression
    extent: Expression
    body: Block
    serial: bool = False
    location: Location | None = None
    work: Expression | None = None  # For a user's loop, an estimate that knows the trip counts of the loops inside.
    operands = ("extent",)
    regions = ("body",)

    def defines(self) -> Iterable[Expression]:
        return [reduction.symbol for reduction in self.reductions]

    def binds(self) -> Iterable[Expression]:
        return (self.index,)

    @property
    def reductions(self) -> list[Reduce]:
        return [each for each in self.body if isinstance(each, Reduce)]

    @property
    def nest(self) -> list[For]:
        """This loop, and each that is all of the body of the one before."""
        only = self.body[0] if len(self.body) == 1 else None
        return [self, *only.nest] if isinstance(only, For) else [self]

    @property
    def dot(self) -> Dot | None:
        return next((each for each in self.nest[-1].body if isinstance(each, Dot)), None)


@dataclasses.dataclass(eq=False)
class While(Statement):
    """Run the body for as long as the test holds."""

    test: Expression  # Evaluated before each iteration.
    body: Block
    max_iterations: int | None = None
    location: Location | None = None
    is_users: bool = False  # Whether it is a loop of the graph, which may never end.
    operands = ("test",)
    regions = ("body",)


@dataclasses.dataclass(eq=False)
class If(Statement):
    """Run one of two blocks. `likely` is a hint of which."""

    test: Expression
    then: Block
    otherwise: Block
    likely: bool | None = None
    operands = ("test",)
    regions = ("then", "otherwise")


@dataclasses.dataclass(eq=False)
class Allocate(Statement):
    """Make room for an array, keeping its buffer's first `keep` elements. In a `For`, each iteration has its own."""

    array: Array
    keep: Expression = scalar.ZERO
    location: Location | None = None
    operands = ("keep",)

    def writes(self) -> Iterable[Array]:
        return (self.array,)


@dataclasses.dataclass(eq=False)
class Swap(Statement):
    """Exchange the memory of two owned buffers. This is how a value enters a loop's state or leaves a branch."""

    first: Buffer
    second: Buffer

    def reads(self) -> Iterable[Array]:
        return self.first.shaped(()), self.second.shaped(())

    writes = reads


@dataclasses.dataclass(eq=False)
class Check(Statement):
    """Unless a condition holds, end the program with the exception that `error` makes of the values."""

    holds: Expression
    values: tuple[Expression, ...]
    error: Callable[..., BaseException]
    # A quicker test that nearly always passes and implies the condition; an expression; and what that then equals.
    usually: tuple[Expression, ...] = ()
    operands = ("holds", "values", "usually")


@dataclasses.dataclass(eq=False)
class Host(Statement):
    """Call Python: `run(objects, *arrays)` gives the results, whose sizes it defines where they are symbols.

    `objects` is a dict that lasts for one run of the program, and holds the values that have no place in a buffer.
    """

    run: Callable[..., Sequence[np.ndarray]]
    arguments: Sequence[Array]
    results: Sequence[Array]
    node: Node | None = None  # The one that it runs, if any.
    raises: bool = False  # Whether it is reached only to raise.
    keeps: bool = True  # Whether the arrays, or views of them, may outlive the call.

    def defines(self) -> Iterable[Expression]:
        return [size for result in self.results for size in result.shape if size.op == "symbol"]

    def reads(self) -> Iterable[Array]:
        return self.arguments

    def writes(self) -> Iterable[Array]:
        return self.results


_FOREIGN_STATE = Buffer(scalar.INDEX, Role.VARIABLE).shaped(())


@dataclasses.dataclass(eq=False)
class Call(Statement):
    """Call a C function, outside kernels. All calls count as writing one Variable, so none is moved or dropped."""

    result: Expression | Array  # A symbol for what it returns, or the array that it fills.
    function: ForeignFunction
    receiver: Expression
    arguments: tuple[Expression, ...]
    operands = ("receiver", "arguments")

    def defines(self) -> Iterable[Expression]:
        return () if isinstance(self.result, Array) else (self.result,)

    def reads(self) -> Iterable[Array]:
        """With the array, which needs its memory even if nothing uses what is put there."""
        return (_FOREIGN_STATE, self.result) if isinstance(self.result, Array) else (_FOREIGN_STATE,)

    writes = reads


@dataclasses.dataclass(eq=False)
class Tick(Statement):
    """Read the clock, and charge the time since the last Tick to one row of the timings. Only profiling adds these.

    A row is two int64s: nanoseconds, and Ticks. Row 0 holds the last reading instead.
    """

    timings: np.ndarray
    row: int


class HostCall(NamedTuple):
    """An op that compiled code leaves to Python."""

    name: str
    location: Location | None


@dataclasses.dataclass
class Program:
    """A lowered graph. An input or output that is not an Array is a key of `objects` (see `Host`)."""

    inputs: list[Array | object]  # The sizes that are symbols are defined by the arguments.
    constants: dict[Array, np.ndarray]
    variables: dict[Array, Cell]
    written: list[Cell]  # The Variables that the program may change, and so locks.
    body: Block
    outputs: list[Array | object]
    host_calls: list[HostCall]
    uses_objects: bool
    flags: list[Cell] = dataclasses.field(default_factory=list)  # Stop flags, which it shares with other threads.
    examples: Sequence[Example] = ()  # If any, it need only serve these calls, and may refuse others by a guard.
