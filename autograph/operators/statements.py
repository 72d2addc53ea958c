"""`if`, `while` and `for`.

`dead` names the variables that a statement writes and nothing reads afterwards, so that the graph need not carry them.
`stop` names the flags that `break` and `return` set.
"""

from __future__ import annotations

import dis
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.operators import headers, iteration, mappings
from autograph.operators.calls import call
from autograph.operators.logic import Thunk, truth
from autograph.operators.variables import assigned_by, places
from autograph.tracing.context import current_trace, is_tracing, state, under_tensor_control, user_location
from autograph.tracing.dispatch import static_value
from autograph.tracing.errors import UnstageableError, explain, raise_swallowed
from autograph.tracing.function import parts
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import Local
from autograph.tracing.staging import failures, replay
from autograph.tracing.staging.abstract_values import NOTHING
from autograph.tracing.staging.alternatives import OneOf
from autograph.tracing.staging.branches import branch, first_match
from autograph.tracing.staging.loops import repeat
from autograph.tracing.staging.outcomes import Outcome, answered, record
from autograph.tracing.staging.path_conditions import Condition, all_of, any_of, negation
from autograph.tracing.staging.sequences import expanded
from autograph.tracing.tensor import GraphTensor, TensorLike
from autograph.tracing.tracebacks import call_stack

Names = Sequence[str]

_STAGE_A_RAISE_AFTER = (8, 200)  # The first is for a loop whose failure a `try` or a `with` waits for.


class _Once:
    """The test that conversion puts around the block of an `init_scope`."""


ONCE = _Once()


def if_stmt(
    test: Any,
    body: Thunk,
    orelse: Thunk | None = None,
    *,
    elifs: Sequence[tuple[Thunk, Thunk]] = (),
    dead: Names = (),
    dead_after: Mapping[Thunk | None, Names] | None = None,
    implicit: bool = False,
) -> None:
    """Run the first block whose test holds. `dead_after` names more dead variables for single blocks.

    An `implicit` statement is not the user's: it skips what follows a jump.
    """
    if test is ONCE:
        return replay.block(body)
    if not (elifs or is_tracing()):  # The short way, for a function that has fallen back.
        if block := body if truth(test) else orelse:
            block()
        return
    if implicit and is_tracing():
        record(user_location(), Outcome("implicit"))
    condition, chosen, passed = truth(test) if implicit else answered(truth(test)), body, 0
    while condition is False and passed < len(elifs):
        condition, chosen = answered(truth(elifs[passed][0]()), elifs[passed][1]), elifs[passed][1]
        passed += 1
    if isinstance(condition, bool):
        block = chosen if condition else orelse
        if is_tracing():
            if block:
                state.watcher.python_branch(block)
                if current_trace().has_initialised:
                    _require_idle(
                        [each for each in (body, *dict(elifs).values(), orelse) if each and each is not block]
                    )
        elif block:
            block()
        return

    blocks = [body, *(part for arm in elifs for part in arm), *([orelse] if orelse else [])]
    everywhere = places(dead, blocks)

    def arm(block: Thunk | None) -> Thunk:
        unneeded = everywhere + places((dead_after or {}).get(block, ()), blocks)

        def run() -> None:
            if block:
                block()
            _forget(unneeded)

        return run

    def ask(test: Thunk, block: Thunk) -> Thunk:
        return lambda: answered(truth(test()), block)

    later = [(ask(test, block), arm(block)) for test, block in elifs[passed:]]
    first_match([(lambda: condition, arm(chosen)), *later], arm(orelse))


def _require_idle(others: Sequence[Thunk]) -> None:
    """Refuse an `if` whose other sides compute. After an initialiser under tensor control, those always run."""
    current_trace().has_initialised = False
    for code in (each.__code__ for each in others if "Variable" not in each.__code__.co_names):
        if "call" in code.co_names or any(each.opname == "BINARY_OP" for each in dis.get_instructions(code)):
            raise UnstageableError(
                explain(
                    "One side of this `if` creates a tf.Variable under a tensor's control, and another side computes.",
                    "The Variable is created while tracing, so the graph would take the other side in every iteration.",
                    "create the Variable before the loop or the branch.",
                )
            )


def _forget(variables: Sequence[Local]) -> None:
    for variable in variables:
        variable.write(NOTHING)


class _Limit:
    """A loop's `maximum_iterations`. It is set from inside the body, but is not state for the loop to carry."""

    def __init__(self) -> None:
        self.value: Any = None
        self.is_traced = is_tracing()


class _NoIterations(BaseException):
    """Ends the first iteration of a loop that runs in Python, and turns out to allow none."""


def limit_iterations(maximum: Any) -> None:
    """Set `maximum_iterations` for the innermost loop of the user's."""
    if state.iteration_limit is not None and state.iteration_limit.is_traced == is_tracing():
        known = static_value(maximum._as_tensor()) if isinstance(maximum, TensorLike) else None
        is_first = state.iteration_limit.value is None
        state.iteration_limit.value = maximum if known is None else int(known)
        if is_first and not is_tracing() and maximum <= 0:
            raise _NoIterations


class _Loop(iteration.Control):
    """A loop of the user's."""

    def __init__(self, blocks: Sequence[Callable[..., Any]], stop: Names, dead: Names) -> None:
        self._body, self._blocks = blocks[0], blocks
        self._flags = places(stop, blocks)
        self._dead = places([name for name in dead if name not in stop], blocks)
        self._dead_flags = places([name for name in dead if name in stop], blocks)
        self._limit = _Limit()
        self.iterations: Any = 0

    def run_body(self, *item: Any) -> None:
        raise_swallowed()  # The loop may be trying the refused code again and again.
        outer, state.iteration_limit = state.iteration_limit, self._limit
        try:
            self._body(*item)
        finally:
            state.iteration_limit = outer
        if self._limit.value is not None:
            self.iterations += 1

    def goes_on(self) -> Condition:
        flags = [flag.read() for flag in self._flags]
        return all_of([negation(any_of(flags)), self.within_limit()])

    def within_limit(self) -> Condition:
        limit = self._limit.value
        assert state.graph is not None
        if limit is None or (isinstance(limit, GraphTensor) and not state.graph.sees(limit._value)):
            return True
        return truth(self.iterations < limit)

    def assigned(self) -> list[Local]:
        return places(assigned_by(self._body.__code__), [self._body])

    def begin_iteration(self) -> None:
        for flag in self._flags:
            flag.write(False)

    def tidy(self, is_outermost: bool) -> None:
        _forget(self._dead + self._dead_flags if is_outermost else self._dead)

    def python_iteration(self, *item: Any) -> bool:
        """Run the body with no trace, and say whether the loop goes on."""
        outer, state.iteration_limit = state.iteration_limit, self._limit
        try:
            self._body(*item)
        except _NoIterations:
            return False
        finally:
            state.iteration_limit = outer
        if self._flags and any(flag.read() for flag in self._flags):
            return False
        if self._limit.value is None:
            return True
        self.iterations += 1
        return bool(self.iterations < self._limit.value)

    def compile_rest(self, action: Callable[..., None], *args: Any) -> bool:
        """In a function that has fallen back, run the rest of the loop compiled. Says whether that could be done."""
        if state.fallback is None:
            return False
        self.tidy(False)  # The guards then need not check the dead variables.
        if not headers.can_cross([*args, *(place.read() for place in self.assigned())]):
            return False
        return parts.run(id(self._body.__code__), action, list(self._blocks), (*args, self.iterations))


def while_stmt(test: Thunk, body: Thunk, *, stop: Names = (), dead: Names = ()) -> None:
    """Run in Python for as long as Python values decide, and then, if a tensor does, as a While."""
    if not is_tracing():
        return _while_in_python(test, body, stop, dead)
    _stage_while([body, test], stop, dead)


def _while_in_python(test: Thunk, body: Thunk, stop: Names, dead: Names) -> None:
    """Once a tensor has decided its test or, if it has a jump, a branch in it, the loop is a tensor loop."""
    loop, tests, may_compile = _Loop([body, test], stop, dead), state.tensor_tests, True
    while truth(test()):
        if may_compile and state.tensor_tests != tests:
            if loop.compile_rest(_stage_while, tuple(stop), tuple(dead)):
                return
            may_compile = False
        if not loop.python_iteration():
            return
        tests = tests if stop else state.tensor_tests


def _stage_while(blocks: Sequence[Thunk], stop: Names, dead: Names, iterations: int | None = None) -> None:
    """With `iterations`, Python has made so many, and has found that the test holds once more."""
    loop, test = _Loop(blocks, stop, dead), blocks[1]

    def again() -> Condition:
        return truth(branch(loop.goes_on(), lambda: truth(test()), lambda: False))

    def iterate(carried: None) -> tuple[Condition, None]:
        loop.begin_iteration()
        loop.run_body()
        go = again()
        loop.tidy(True)
        return go, None

    if iterations is not None:
        loop.iterations = iterations
        return repeat(loop.within_limit, iterate, None, loop.assigned())
    go, counter = truth(test()), iteration.Unrolling()

    def stage() -> None:
        loop.tidy(True)
        repeat(lambda: all_of([go, loop.within_limit()]), iterate, None, loop.assigned())

    if go is True and state.numpy and not state.numpy.unrolls:
        return stage()
    # Peeling an iteration at each level of nesting would double the work, so a loop that was staged once is again.
    is_known = (
        under_tensor_control() and bool(current_trace().staged_late) and call_stack() in current_trace().staged_late
    )
    while go is True and not is_known and not _ends_only_by_raising(test, counter):
        loop.run_body()
        counter.count()
        go = again()
    if go is False:
        return counter.finish()
    if counter.iterations:
        current_trace().staged_late.add(call_stack())
    stage()


def _ends_only_by_raising(test: Thunk, counter: iteration.Unrolling) -> bool:
    """Whether a `while True` is going round and round, with no way out but exceptions that tensors decide on."""
    reads_nothing = not (test.__code__.co_freevars or test.__code__.co_names)
    if not reads_nothing or counter.iterations not in _STAGE_A_RAISE_AFTER:
        return False
    assert state.trace is not None
    nodes = [inner for node in counter.nodes() for inner in node.walk()]
    is_expected = any(listener.is_site(node) for listener in state.trace.listeners[1:] for node in nodes)
    return is_expected or (counter.iterations == _STAGE_A_RAISE_AFTER[-1] and any(failures.staged_in(nodes)))


def for_stmt(iterable: Any, body: Callable[[Any], Any], *, stop: Names = (), dead: Names = ()) -> None:
    """Unroll a loop over Python values, and make a While of one over a tensor, or anything else that has a cursor."""
    if is_tracing():
        return _stage_for([body], iterable, stop, dead)
    loop, names = _Loop([body], stop, dead), (tuple(stop), tuple(dead))
    if headers.is_tensor_loop(iterable) and loop.compile_rest(_stage_for, iterable, *names):
        return
    # As in a trace, the rest of a long range is a tensor loop if a tensor may stop it.
    tests, may_compile = state.tensor_tests, bool(stop) and type(iterable) is range
    for done, item in enumerate(iterable, 1):
        if not loop.python_iteration(item):
            return
        if may_compile and state.tensor_tests != tests:
            if (rest := headers.rest_of(iterable, done)) and loop.compile_rest(_stage_for, rest, *names):
                return
            may_compile = False


def _stage_for(
    blocks: Sequence[Callable[..., Any]], iterable: Any, stop: Names, dead: Names, iterations: int = 0
) -> None:
    loop = _Loop(blocks, stop, dead)
    loop.iterations = iterations
    iteration.drive(headers.made(iterable, call), loop.run_body, loop)


def header(callee: Any) -> Any:
    """`call`, for `range`, `zip` and the like in the header of a `for`."""
    return headers.header(callee) or call(callee)


def python_test(test: Any, reason: str) -> bool:
    """The test of a statement that could not be converted, which Python therefore has to decide."""
    condition = truth(test)
    if not isinstance(condition, bool):
        raise _unstageable(reason)
    return answered(condition)


def python_items(iterable: Any, reason: str) -> Any:
    """The items of a loop that could not be converted, which Python therefore has to count."""
    if not is_tracing():
        return iterable
    iterable = _countable(iterable, reason)
    record(user_location(), Outcome("python"))
    return iteration.python_items(iterable)


def delegated(iterable: Any) -> Any:
    """What to put after `yield from`."""
    if not is_tracing():
        return iterable
    iteration.check_advance(iterable)
    return _countable(iterable, "yield")


def _countable(iterable: Any, reason: str) -> Any:
    iterable = expanded(iterable)
    unknown = isinstance(iterable, TensorLike) and (iterable._shape or (None,))[0] is None and iterable._shape != ()
    if unknown or has_dynamic_length(iterable) or type(iterable) is OneOf or mappings.has_conditional_keys(iterable):
        raise _unstageable(reason)
    return iterable


def _unstageable(reason: str) -> UnstageableError:
    location = user_location()
    fixes = {
        "yield": "append the items to a list and return that, or let Python values decide.",
        "await": "keep the tensor code in a function of its own that is not async.",
    }
    return UnstageableError(
        explain(
            f"A tensor decides a branch or a loop in `{location.function if location else 'a function'}`, "
            f"which has to run in Python because of {reason if ' ' in reason else f'`{reason}`'}.",
            "A graph can hold only code that could be moved into a function of its own.",
            fixes.get(reason, "move the tensor code into a function of its own."),
        )
    )
