"""Vector widths: how many iterations of a loop to run at once."""

from __future__ import annotations

from typing import NamedTuple

from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.llvm import target
from autograph.runtime.loops import costs, lanes
from autograph.runtime.loops.scalar import ZERO
from autograph.runtime.loops.statements import For, Reduce, Statement, While, walk

_LIGHT, _HEAVY = 32, 120  # Weights of a body.
_NEAR_BYTES = 16  # A shuffle is cheapest if it stays within pieces of this size.


class Widths(NamedTuple):
    """The loop runs `widest` iterations at a time while it can, then `register` at a time, and then the rest.

    With `exact`, the rest has a length that is known now. Otherwise it is masked, or goes iteration by iteration.
    """

    widest: int
    register: int
    exact: bool
    maskable: bool
    has_chains: bool  # Whether steps wait for each other, so that an idle register costs less than one more step.

    def last_step(self, extent: int) -> tuple[int, int]:
        """The iterations that an exact loop leaves for its last vector, and that vector's width."""
        rest = extent % self.widest
        if _rounded_up(rest) - rest >= self.register * (1 + self.has_chains):
            rest %= self.register
        return rest, _rounded_up(rest)


def _rounded_up(lanes: int) -> int:
    """To a power of two. LLVM takes a vector of any other length apart wherever it crosses a branch."""
    return 1 << (lanes - 1).bit_length()


def choose(loop: For) -> Widths | None:
    """None if the loop is better left scalar, or a loop inside it should have the vectors."""
    if not lanes.suits_lanes(loop):
        return None
    cpu, inside, differing = target.current(), list(walk(loop.body)), lanes.varying(loop)
    types = [type_of(access.dtype) for access in loop.accesses]
    types += [type_of(each.symbol.dtype) for each in inside if isinstance(each, Reduce)]
    jumping = [each for each in inside if not each.regions and _jumps(each, loop, differing)]
    # A jump beside an inner loop is paid once, and does not argue against the widths that the inner loop wants.
    repeated = set(walk([each for each in loop.body if each.regions and not _is_short(each)]))
    jumps = bool(jumping) and not (repeated and repeated.isdisjoint(jumping))
    register = min(cpu.lanes(each) for each in types)
    chains = sum(isinstance(each, Reduce) for each in inside) + 2 * any(isinstance(each, While) for each in inside)
    # Several registers' worth hide the latency of a reduction, and the cost of the loop itself.
    most = 1 if jumps or loop.weight > _HEAVY else 2 if loop.weight > _LIGHT else 4
    if chains and not jumps:
        most = 8 if chains == 1 and not loop.reductions and loop.weight <= _LIGHT else 4 if chains <= 2 else 2
    maskable = not jumping and all(cpu.masked_loads_are_cheap(each) for each in types)
    most = min(most, 2) if jumping else most
    if loop.extent.op != "constant":
        return Widths(register * min(most, 4 if chains else 2), register, False, maskable, bool(chains))
    whole, at_once = loop.extent.value // register, Widths(register * most, register, True, maskable, bool(chains))
    if at_once.last_step(loop.extent.value)[0] == loop.extent.value:
        return at_once
    while most > max(whole, 1) or (whole % most and loop.weight > _LIGHT and whole < 8 * most):
        most //= 2
    # Each width is another copy of the body to compile.
    exact = whole % most == 0 or loop.weight <= _LIGHT or not maskable
    return Widths(register * most, register, exact, maskable, bool(chains))


def lane_order(loop: For, width: int) -> list[int]:
    """The iteration for each lane. Any order will do, so a loop over pairs takes the one that is cheapest to unzip."""
    differing = lanes.varying(loop)
    steps = {access: lanes.step(access, loop, differing) for access in loop.accesses}
    moving = [access for access, step in steps.items() if step is not ZERO]
    pairs = [x for x in moving if lanes.walks_rows(x, steps[x]) and x.detail.shape[-1].value == 2]
    if 2 * len(pairs) <= len(moving) or (register := target.current().lanes(type_of(pairs[0].dtype))) > width:
        return list(range(width))
    near, half = _NEAR_BYTES // (2 * pairs[0].dtype.size), register // 2
    # Each piece of the result draws on the same piece of two registers.
    pieces = [start + side for start in range(0, half, near) for side in (0, half)]
    return [first + piece + lane for first in range(0, width, register) for piece in pieces for lane in range(near)]


def _jumps(statement: Statement, loop: For, differing: set[object]) -> bool:
    return not all(lanes.is_plain(lanes.step(access, loop, differing)) for access in statement.accesses)


def _is_short(statement: Statement) -> bool:
    return isinstance(statement, For) and costs.is_short(statement)
