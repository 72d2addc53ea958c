"""Rules for If and Call: take a side that is certain, replace small branches with selects, and merge neighbours."""

from __future__ import annotations

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rewriter import NeverReturns, Rewriter, Scope
from autograph.runtime.transforms import substitute

# A mispredicted branch costs about 15 cycles. Doing both sides is cheaper only if each op takes a cycle or a few.
_MOST_SPECULATED = 8
_QUICK_OPS = frozenset(
    {ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.maximum, ops.minimum, ops.select, ops.cast}
    | {ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal}
    | {ops.logical_and, ops.logical_or, ops.logical_not, ops.real, ops.imaginary, ops.conjugate, ops.make_complex}
    | {ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor, ops.invert, ops.left_shift, ops.right_shift}
)
_QUICK_FOR_INTEGERS = frozenset({ops.floor_divide, ops.floor_mod})  # If they cannot fail, the divisor is a constant.


def copy_call(rewriter: Rewriter, node: Node) -> list[Value]:
    """Inline a call. If that is switched off, or it is a barrier, it gets a body of its own."""
    arguments, body = rewriter.operands(node), node.attrs["body"]
    if ops.is_mark(node):
        return []
    if Switch.INLINING in rewriter.switches and node.attrs.get("name") != ops.BARRIER:
        rewriter.renamed.update(zip(body.inputs, arguments))
        rewriter.copy(body.nodes)
        return rewriter.results(body.outputs)
    try:
        with rewriter.inside() as scope:
            rewriter.renamed.update(zip(body.inputs, [scope.graph.add_input(*value.type) for value in arguments]))
            rewriter.copy(body.nodes)
            scope.graph.outputs = rewriter.results(body.outputs)
    except NeverReturns:
        rewriter.add_region(ops.call, arguments, node.location, **node.attrs | {"body": scope.graph})
        raise
    _keep_variables_common_to(rewriter.scope, [scope])
    return rewriter.add_region(ops.call, arguments, node.location, **node.attrs | {"body": scope.graph})


def copy_branch(rewriter: Rewriter, node: Node) -> list[Value]:
    """Copy an If, or as little of it as is needed."""
    (test,), sides = rewriter.operands(node), node.subgraphs
    simplifies = Switch.BRANCHES in rewriter.switches
    if test.constant is not None and Switch.FOLDING in rewriter.switches:
        taken = sides[0 if test.constant else 1]
        rewriter.copy(taken.nodes)
        return rewriter.results(taken.outputs)
    if simplifies and test.producer is not None and test.producer.op is ops.logical_not:
        test, sides = test.producer.inputs[0], sides[::-1]

    scopes, returning = [], []
    for side, outcome in zip(sides, (True, False)):
        with rewriter.inside(given=(test, outcome) if simplifies else None) as scope:
            scopes.append(scope)
            try:
                rewriter.copy(side.nodes)
            except NeverReturns:
                continue
            scope.graph.outputs = rewriter.results(side.outputs)
            returning.append(scope)
    then, otherwise = (scope.graph for scope in scopes)
    if len(returning) < 2:
        return _raise_or_go_on(rewriter, node, test, then, otherwise, returning[0].graph if returning else None)
    _keep_variables_common_to(rewriter.scope, scopes)
    if not simplifies:
        return rewriter.add_region(ops.branch, [test], node.location, then=then, otherwise=otherwise)
    if _is_worth_speculating(rewriter, then, otherwise):
        rewriter.copy(then.nodes + otherwise.nodes)
        for graph in (then, otherwise):
            graph.nodes, graph.outputs = [], rewriter.results(graph.outputs)
    return _join_outside_where_possible(rewriter, node, test, then, otherwise)


def _keep_variables_common_to(outer: Scope, scopes: list[Scope]) -> None:
    known = outer.variables.items()
    outer.variables = {cell: value for cell, value in known if all(s.variables.get(cell) is value for s in scopes)}


def _raise_or_go_on(
    rewriter: Rewriter, node: Node, test: Value, then: Graph, otherwise: Graph, survivor: Graph | None
) -> list[Value]:
    """Where a side always raises, the other one need not be inside the If, which then has nothing to join."""
    sides = [Graph(rewriter.scope.graph) if side is survivor else side for side in (then, otherwise)]
    rewriter.add_region(ops.branch, [test], node.location, then=sides[0], otherwise=sides[1])
    if survivor is None:
        raise NeverReturns
    rewriter.copy(survivor.nodes)
    return rewriter.results(survivor.outputs)


def _fits_a_register(value: Value) -> bool:
    return value.shape == () and value.dtype is not dtypes.string


def _is_worth_speculating(rewriter: Rewriter, then: Graph, otherwise: Graph) -> bool:
    """Whether both sides are only a little scalar arithmetic, which cannot fail."""
    joined = {(a, b) for a, b in zip(then.outputs, otherwise.outputs) if a is not b}
    return (
        len(then.nodes) + len(otherwise.nodes) + len(joined) <= _MOST_SPECULATED
        and all(_fits_a_register(a) and _fits_a_register(b) for a, b in joined)
        and all(
            (node.op in _QUICK_OPS or (node.op in _QUICK_FOR_INTEGERS and node.output.dtype.is_integer))
            and all(map(_fits_a_register, node.inputs + node.outputs))
            and node not in rewriter.fallible
            for node in then.nodes + otherwise.nodes
        )
    )


def _join_outside_where_possible(
    rewriter: Rewriter, node: Node, test: Value, then: Graph, otherwise: Graph
) -> list[Value]:
    """Leave the If only the results that need it. A flag that it sets becomes a select, which rules can see into."""
    pairs = list(zip(then.outputs, otherwise.outputs))
    is_empty = not (then.nodes or otherwise.nodes)
    joined: dict[tuple[Value, Value], Value] = {}
    for a, b in pairs:
        chooses_scalars = _fits_a_register(a) and _fits_a_register(b) and (is_empty or a.dtype.is_bool)
        if a is b:
            joined[a, b] = a
        elif chooses_scalars and a.graph is not then and b.graph is not otherwise:
            (joined[a, b],) = rewriter.add(ops.select, [test, a, b], {}, node.location)
    remaining = [pair for pair in dict.fromkeys(pairs) if pair not in joined]
    if remaining or not is_empty:
        then.outputs, otherwise.outputs = [a for a, _ in remaining], [b for _, b in remaining]
        outputs = rewriter.add_region(ops.branch, [test], node.location, then=then, otherwise=otherwise)
        joined.update(zip(remaining, outputs))
    return [joined[pair] for pair in pairs]


def merge_neighbours(graph: Graph, fallible: set[Node]) -> bool:
    """Make one If of two that have the same test, as jump flags produce, in place. Return whether any were merged."""
    absorbed: set[Node] = set()
    earlier: Node | None = None  # An If that could be put off until here.
    changed = False
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            changed |= merge_neighbours(subgraph, fallible)
        if node.op is ops.branch:
            if earlier is not None and earlier.inputs[0] is node.inputs[0]:
                _absorb(node, earlier)
                absorbed.add(earlier)
            earlier = node
        elif earlier is not None and (
            node.op.regions or not node.is_pure() or node in fallible or any(x.producer is earlier for x in node.inputs)
        ):
            earlier = None
    graph.nodes = [node for node in graph.nodes if node not in absorbed]
    return changed or bool(absorbed)


def _absorb(later: Node, earlier: Node) -> None:
    """Move the earlier If's sides and results into the later one."""
    for name, first, second in zip(ops.branch.regions, earlier.subgraphs, later.subgraphs):
        substitute(second, dict(zip(earlier.outputs, first.outputs)))
        for node in second.nodes:
            for value in node.outputs:
                value.graph = first
            for subgraph in node.subgraphs:
                subgraph.parent = first
        first.nodes += second.nodes
        first.outputs = first.outputs + second.outputs
        later.attrs[name] = first
    for value in earlier.outputs:
        value.producer = later
    later.outputs = earlier.outputs + later.outputs
