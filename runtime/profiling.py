"""Profiling: a build of a graph that reads the clock around each kernel, host call and loop. Others never do."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import ops
from autograph.runtime.backend import Backend, Run
from autograph.runtime.cells import Cell, Locks
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.errors import Location
from autograph.runtime.executable import Executable
from autograph.runtime.graph import Graph
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.statements import Block, For, Host, Program, Statement, Tick, While, walk

_FIRST, _IDLE, _OUTSIDE = 1, 2, 3  # Rows of the timings: the way in, what a Tick itself costs, and the outermost block.
_IDLE_TICKS = 8
_MOST_BYTES_SET_ASIDE = 256 << 20

_Contents = Sequence[tuple[np.ndarray, np.ndarray]]  # Arguments that are changed in place, each with a copy.


class Account(NamedTuple):
    """A kernel, host call or loop that is timed. A "loop" gets its scalar code, and the "function" gets the rest."""

    kind: str
    location: Location | None


class Charge(NamedTuple):
    """An account's time in one run, and how often it was entered, on average."""

    seconds: float
    runs: float


class Profiled(Executable):
    """An Executable that runs on the CPU, and adds up where the time goes."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, name)
        self.backend_name = "cpu"
        self.compiling_seconds = 0.0
        self.runs = 0
        self._timed = _TimedBackend()

    def _host_backend(self) -> Backend:
        return self._timed

    def run(self, *arrays: Any) -> Sequence[Any]:
        """Compile and run. A first run waits for new memory, so one that can be repeated unseen is timed again."""
        arrays, written = tuple(map(np.asarray, arrays)), self.graph.cells(written=True)
        labels = [node.attrs["label"] for node in self.graph.walk() if node.op is ops.callback]
        too_large = sum(cell.stored.nbytes for cell in written) > _MOST_BYTES_SET_ASIDE
        if too_large or any(map(ops.callback.runs_users_code, labels)):
            return self._first_run(arrays)
        with Locks(self.graph.cells()):  # No other thread may see the Variables go back, or change them meanwhile.
            before = {cell: cell.held() for cell in written}
            overwritten = ops.overwritten_by(self.graph.walk())
            given = [(array, array.copy()) for array, value in zip(arrays, self.graph.inputs) if value in overwritten]
            results = self._first_run(arrays)
            if self._timed.running_seconds() < 0.5 and not self._timed.has_printed():
                self._repeat(arrays, before, given)
        return results

    def _first_run(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        start = time.perf_counter()
        results = self.on_cpu(*arrays)
        self.compiling_seconds, self.runs = time.perf_counter() - start - self._timed.running_seconds(), 1
        return results

    def _repeat(self, arrays: Sequence[np.ndarray], before: Mapping[Cell, Any], given: _Contents) -> None:
        """Each run starts from the Variables and arguments that the first one found, so it takes the same path."""
        after, left = {cell: cell.held() for cell in before}, [(array, array.copy()) for array, _ in given]
        self._timed.timings[:], self.runs, deadline = 0, 0, time.perf_counter() + 0.1
        try:
            while not self.runs or (self.runs < 1000 and time.perf_counter() < deadline):
                _assign(before, given)
                self.on_cpu(*arrays)
                self.runs += 1
        finally:
            _assign(after, left)

    def charges(self) -> dict[Account, Charge]:
        """The time of each account that ran."""
        return self._timed.charges(self.runs)


class _TimedBackend(CpuBackend):
    """The CPU's back end, with Ticks put around the statements that have accounts."""

    def __init__(self) -> None:
        self.timings = np.zeros((0, 2), np.int64)
        self._rows: dict[Account, int] = {Account("function", None): _OUTSIDE}
        self._printing_rows: list[int] = []

    def has_printed(self) -> bool:
        return bool(self.timings[self._printing_rows].any())

    def running_seconds(self) -> float:
        return self.timings[_IDLE:, 0].sum() * 1e-9

    def charges(self, runs: int) -> dict[Account, Charge]:
        """The time of each account that ran, in one of so many runs, less that of reading the clock."""
        idle, ticks = self.timings[_IDLE]
        rows = {account: self.timings[row].tolist() for account, row in self._rows.items()}
        return {
            account: Charge(max(float(spent - count * idle / ticks), 0.0) * 1e-9 / runs, count / runs)
            for account, (spent, count) in rows.items()
            if count
        }

    def load(self, program: Program) -> Run:
        self.timings = np.zeros((_OUTSIDE + 1 + sum(1 for _ in walk(program.body)), 2), np.int64)
        tick = functools.partial(Tick, self.timings)
        calibration = [tick(_FIRST), tick(_FIRST), *(tick(_IDLE) for _ in range(_IDLE_TICKS))]
        program.body = [*calibration, *self._with_ticks(program.body, _OUTSIDE), tick(_OUTSIDE)]
        return super().load(program)

    def _with_ticks(self, block: Block, outer: int) -> Block:
        timed: Block = []
        for statement in block:
            account = _account(statement)
            row = outer if account is None else self._rows.setdefault(account, _OUTSIDE + len(self._rows))
            if isinstance(statement, Host) and statement.node is not None and statement.node.op is ops.callback:
                self._printing_rows.append(row)
            if not isinstance(statement, For):
                statement = statement.with_blocks(functools.partial(self._with_ticks, outer=row))
            timed += [statement] if account is None else [Tick(self.timings, outer), statement, Tick(self.timings, row)]
        return timed


def _assign(values: Mapping[Cell, Any], contents: _Contents) -> None:
    for array, elements in contents:
        array[...] = elements
    for cell, value in values.items():
        cell.write(value)


def _account(statement: Statement) -> Account | None:
    match statement:
        case For():
            return Account("kernel", _heaviest(statement).location or statement.location)
        case Host(node=node) if node is not None:
            return Account("host call", node.location)
        case While():
            return Account("loop", statement.location)
    return None


def _heaviest(loop: For) -> For:
    """The innermost loop of a kernel that does the most. Fused loops cannot be timed apart, so its line gets it all."""

    def work(inner: For) -> int:
        cost = costs.work([inner])
        return scalar.substitute(cost, dict.fromkeys(cost.symbols, scalar.constant(64))).value or 0

    inner = [each for each in loop.body if isinstance(each, For)]
    return _heaviest(max(inner, key=work)) if inner else loop
