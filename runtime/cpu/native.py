"""A program as a Python callable: loading its machine code, and answering its calls to the host."""

from __future__ import annotations

import functools
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime import cells, errors
from autograph.runtime.backend import Run
from autograph.runtime.conventions import Convention
from autograph.runtime.cpu import program as generator
from autograph.runtime.cpu.library import bridge, direct, memory
from autograph.runtime.cpu.llvm import jit
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.statements import Check, Host, Program


def load(program: Program) -> Run:
    """Compile the program, and give `run(*arrays)`. A program that needs no Python around it gets none."""
    module, sites = generator.generate(program)
    code = jit.load(module)
    address, ports, kept = code.addresses["run"], generator.ports(program), (code, list(program.constants.values()))
    entry = bridge.make_entry(address, *ports, kept)
    answers = [_failure(site) if isinstance(site, Check) else _host_call(site) for site in sites]

    def context(objects: dict[object, np.ndarray]) -> Callable[[int, int], None]:
        return lambda site, words: answers[site](objects, words)

    call: Callable[..., Sequence[np.ndarray]] = entry
    if program.variables or program.written:
        call = _with_variables(entry, list(program.variables.values()), program.written, program.flags)
    if program.uses_objects:
        return _with_objects(call, context, _keys(program.inputs), _keys(program.outputs))
    run, answer = functools.partial(call, context({})), context({})

    def by_convention(convention: Convention) -> Callable[..., Any]:
        inputs = sorted(convention.parameters, key=lambda parameter: parameter.input)
        kinds = [np.ndarray if each.kind is object else each.kind for each in inputs], convention.results
        boxed = [[port._replace(kind=kind) for port, kind in zip(*side)] for side in zip(ports, kinds)]
        return direct.make_call(bridge.make_entry(address, boxed[0], boxed[1], kept), answer, convention)

    vars(run)["by_convention"] = by_convention if call is entry else None
    return run


def _with_variables(entry: Run, used: list[cells.Cell], written: list[cells.Cell], flags: list[cells.Cell]) -> Run:
    """Pass the Variables' arrays too. Those that it writes, but for stop flags, are its own until it returns."""
    if not written and not flags:
        return lambda *arguments: entry(*arguments, *[cell.read() for cell in used])
    owned, shared = [cell for cell in used if cell in written], [cell for cell in used if cell in flags]
    pinned, locks = owned + shared, cells.Locks(written)
    read_only = [cell for cell in used if cell not in pinned]

    def call(*arguments: Any) -> Sequence[np.ndarray]:
        # Reading waits for other writers, so it must be done before this call holds any lock.
        arrays = {cell: cell.read() for cell in read_only}
        # Ctrl-C from here on may leave a pin too many, which costs copies. One too few would be unsafe.
        for cell in shared:
            with cell.lock:
                arrays[cell] = cell.exclusive()
                cell.pins += 1
        try:
            with locks:
                arrays.update([(cell, cell.exclusive()) for cell in owned])
                for cell in owned:
                    cell.pins += 1
                try:
                    return entry(*arguments, *[arrays[cell] for cell in used])
                finally:
                    for cell in pinned:
                        cell.pins -= 1
        except KeyboardInterrupt:
            locks.abandon()
            raise

    return call


def _keys(places: Sequence[object]) -> list[object]:
    return [None if isinstance(place, Array) else place for place in places]


def _with_objects(call: Run, context: Callable[..., Any], inputs: list[object], outputs: list[object]) -> Run:
    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        objects = {key: array for key, array in zip(inputs, arrays) if key is not None}
        results = iter(call(context(objects), *[array for key, array in zip(inputs, arrays) if key is None]))
        return [next(results) if key is None else objects[key] for key in outputs]

    return run


def _failure(check: Check) -> Callable[[Any, int], None]:
    error, dtypes = check.error, [value.dtype.dtype for value in check.values]

    def answer(objects: Any, words: int) -> None:
        raise error(*[bridge.view(words + 8 * place, dtype, ()).item() for place, dtype in enumerate(dtypes)])

    return answer


def _host_call(call: Host) -> Callable[[Any, int], None]:
    run, arguments = call.run, [(array.buffer.dtype.dtype, len(array.shape)) for array in call.arguments]
    keeps, lengths = call.keeps, [1 + len(array.shape) for array in (*call.arguments, *call.results)]
    starts = list(itertools.accumulate(lengths, initial=0))

    def answer(objects: Any, address: int) -> None:
        words = bridge.view(address, np.int64, [starts[-1]])
        places: Iterator[np.ndarray] = (words[start:stop] for start, stop in itertools.pairwise(starts))
        given = [bridge.view(int(place[0]), dtype, place[1:].tolist()) for (dtype, _), place in zip(arguments, places)]
        if keeps:  # The program will reuse their memory.
            given = [array.copy() for array in given]
        try:
            results = run(objects, *given)
        except BaseException as error:
            if not keeps:  # A debugger would look at them through the traceback, after their memory has gone.
                given.clear()
                traceback.clear_frames(error.__traceback__)
            raise
        for result, place in zip(results, places):
            try:
                data = memory.reserve_now(int(place[0]), result.nbytes)
            except MemoryError:
                raise errors.out_of_memory(result.nbytes) from None
            bridge.view(data, result.dtype, result.shape)[...] = result
            place[1:] = result.shape

    return answer
