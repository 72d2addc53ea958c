"""Seeded random graphs that are dense in what the optimiser looks for, and a record of all that running one does."""

import contextlib
import random

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.errors import InvalidArgumentError, OpError
from autograph.runtime.graph import Graph, building, cursor
from autograph.runtime.interpreter import interpret
from autograph.runtime.ops.indexing import OPERAND, Span

FLOAT, INT, BOOL = dtypes.float64, dtypes.int64, dtypes.bool
SHAPES = [(), (), (), (3,), (3,), (3, 3)]
NUMBERS = {
    FLOAT: [0.0, 0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0, -2.5, 0.1, 1e16, np.inf, -np.inf, np.nan],
    INT: [0, 0, 1, 1, -1, 2, 3],
    BOOL: [False, True],
}


def constant(value, dtype=None):
    return ops.constant(value=np.array(value, dtype and dtype.dtype))


@contextlib.contextmanager
def subgraph():
    with building(Graph(cursor.graph)) as graph:
        yield graph


class Program:
    """A random graph, with the Variables that it uses and a log of its callbacks."""

    def __init__(self, seed):
        self.random, self.log, self.pool, self.bodies = random.Random(seed), [], [], []
        self.cells = [Cell(np.zeros(shape), FLOAT, shape, "v") for shape in [(), (3,)]]
        self.types = [(FLOAT, ()), (FLOAT, (3,)), (FLOAT, (3, 3)), (INT, ()), (BOOL, ()), (BOOL, ())]
        self.graph = Graph()
        with building(self.graph):
            for dtype, shape in self.types:
                hidden = tuple(None if self.random.random() < 0.2 else size for size in shape)
                self.pool.append((self.graph.add_input(dtype, hidden), shape))
            self.steps(self.random.randint(4, 14), depth=0)
            self.graph.outputs = [value for value, _ in self.pool[-3:] + self.random.sample(self.pool, 2)]

    def array(self, dtype, shape):
        count = int(np.prod(shape))
        if self.random.random() < 0.3:
            return np.full(shape, self.random.choice(NUMBERS[dtype]), dtype.dtype)
        return np.array(self.random.choices(NUMBERS[dtype], k=count), dtype.dtype).reshape(shape)

    def arguments(self):
        return [self.array(*kind) for kind in self.types]

    def run(self, graph, arguments, runner=interpret):
        """The results or the error, what the callbacks saw, and what the Variables hold."""
        self.log.clear()
        for cell in self.cells:
            cell.write(np.ones(cell.shape))
        try:
            outcome = list(runner(graph, arguments))
        except OpError as error:
            outcome = "assertion" if "planted" in str(error) else "failure"
        return outcome, list(self.log), [cell.read().copy() for cell in self.cells]

    def pick(self, dtype, shape):
        found = [value for value, actual in self.pool if value.dtype is dtype and actual == shape]
        roll = self.random.random()
        if found and roll < 0.75:
            return found[-1] if roll < 0.3 else self.random.choice(found)
        if shape and roll < 0.9:
            return ops.broadcast_to(constant(self.array(dtype, ())), constant(shape))
        return constant(self.array(dtype, shape))

    def kind(self):
        return self.random.choice([FLOAT, FLOAT, INT, BOOL]), self.random.choice(SHAPES)

    def steps(self, count, depth):
        simple = [self.arithmetic] * 4 + [self.logic] * 3 + [self.structure] * 3 + [self.update, self.effect]
        regions = [self.branch, self.branch, self.branch, self.loop, self.call] if depth < 3 else []
        for _ in range(count):
            step = self.random.choice(simple + regions)
            with contextlib.suppress(OpError):  # The type rule saw the mistake.
                self.pool += step(depth + 1) if step in regions else step()

    def arithmetic(self):
        choice, dtype, shape = self.random.choice, self.random.choice([FLOAT, FLOAT, INT]), self.random.choice(SHAPES)
        x, y = self.pick(dtype, shape), self.pick(dtype, choice([(), shape]))
        binary = [ops.add, ops.add, ops.subtract, ops.multiply, ops.maximum]
        binary.append(ops.divide if dtype is FLOAT else ops.floor_divide)
        exponents = [0, 1, 2, 3] + ([-1, -2, 0.5, -0.5, 1.5] if dtype is FLOAT else [])
        make = choice(
            [lambda: choice(binary)(*self.random.sample([x, y], 2))] * 4
            + [
                lambda: choice([ops.negative, ops.identity, ops.stop_gradient, ops.absolute])(x),
                lambda: ops.power(x, constant(choice(exponents), dtype)),
                lambda: ops.select(self.pick(BOOL, choice([(), shape])), x, y),
                lambda: ops.cast(ops.cast(x, dtype=choice([dtypes.int32, dtypes.float32, BOOL, dtype])), dtype=dtype),
            ]
        )
        return [(make(), shape)]

    def logic(self):
        choice, shape = self.random.choice, self.random.choice([(), (), (), (3,)])
        a, b, dtype = self.pick(BOOL, shape), self.pick(BOOL, choice([(), shape])), choice([FLOAT, INT])
        make = choice(
            [
                lambda: ops.logical_not(a),
                lambda: choice([ops.logical_and, ops.logical_or])(a, b),
                lambda: ops.select(*self.random.sample([a, b, self.pick(BOOL, ())], 3)),
                lambda: choice([ops.less, ops.equal])(self.pick(dtype, shape), self.pick(dtype, ())),
            ]
        )
        return [(make(), shape)]

    def structure(self):
        choice, dtype = self.random.choice, self.random.choice([FLOAT, INT])
        number, vector, matrix = (self.pick(dtype, shape) for shape in [(), (3,), (3, 3)])
        position, flags = self.pick(INT, ()), {"transpose_a": choice([False, True]), "transpose_b": False}

        def listed(*values):
            return [ops.pack(value, axis=0) for value in values]

        def joined():
            return ops.concat(vector, ops.pack(number, axis=0), self.pick(dtype, (3,)), axis=0)

        shape, make = choice(
            [
                ((3,), lambda: ops.pack(number, self.pick(dtype, ()), self.pick(dtype, ()), axis=0)),
                ((3, 3), lambda: ops.pack(vector, self.pick(dtype, (3,)), vector, axis=choice([0, 1]))),
                ((), lambda: ops.strided_slice(vector, index=(choice([0, 2, -1, 3]),))),
                ((), lambda: ops.strided_slice(matrix, position, index=(OPERAND, 1))),
                ((3,), lambda: ops.strided_slice(vector, index=(choice([Span(), Span(None, None, -1)]),))),
                ((), lambda: ops.strided_slice(joined(), index=(choice([0, 3, 4, -1]),))),
                ((3,), lambda: ops.strided_slice(joined(), index=(choice([Span(0, 3), Span(2, 5), Span(-3)]),))),
                ((3,), lambda: ops.gather(matrix, position, axis=choice([0, -1]))),
                ((3, 3), lambda: ops.transpose(matrix, perm=choice([None, (1, 0), (0, 1)]))),
                ((3, 3), lambda: ops.matmul(ops.transpose(matrix, perm=None), self.pick(dtype, (3, 3)), **flags)),
                ((3, 3), lambda: ops.reshape(ops.reshape(matrix, constant([-1])), ops.shape(self.pick(dtype, (3, 3))))),
                ((3,), lambda: choice([ops.broadcast_to, ops.resize])(vector, ops.shape(self.pick(dtype, (3,))))),
                ((3,), lambda: ops.sum_to_shape(choice([vector, matrix]), ops.shape(vector))),
                ((3,), lambda: ops.strided_slice(ops.pack(vector, vector, vector, axis=0), index=(..., 2))),
                ((3,), lambda: ops.scatter(vector, *listed(number, position), axis=0, combine="set")),
                ((3,), lambda: ops.ensure_shape(vector, shape=(3,))),
                ((), lambda: ops.strided_slice(ops.shape(matrix), index=(choice([0, 1]),))),
            ]
        )
        return [(make(), shape)]

    def update(self):
        choice, dtype = self.random.choice, self.random.choice([FLOAT, FLOAT, INT])
        base, combine = ops.broadcast_to(constant(0, dtype), constant([3])), choice(["add", "set"])
        if self.random.random() < 0.5:
            attrs = {"index": (OPERAND,), "combine": combine}
            sparse = ops.slice_update(base, self.pick(dtype, ()), self.pick(INT, ()), **attrs)
        else:
            indices = choice([constant([0, 2, 0]), self.pick(INT, (3,))])
            sparse = ops.scatter(base, self.pick(dtype, (3,)), indices, axis=0, combine=combine)
        return [(ops.add(self.pick(dtype, (3,)), sparse), (3,))]

    def effect(self):
        cell, roll = self.random.choice(self.cells), self.random.random()
        if roll < 0.35:
            ops.assign_variable(self.pick(FLOAT, cell.shape), cell=cell)
        elif roll < 0.45:
            ops.scatter_variable(self.pick(FLOAT, ()), constant(1), cell=self.cells[1], axis=0, combine="add")
        elif roll < 0.6:
            ops.callback(self.pick(*self.kind()), function=self.note, types=(), label="note")
        elif roll < 0.7:
            ops.check(self.pick(BOOL, ()), error=lambda: InvalidArgumentError("planted"))
        return [(ops.read_variable(cell=cell), cell.shape)]

    def note(self, array):
        self.log.append(array.copy())
        self.cells[0].write(self.cells[0].read() + np.ones(()))
        return ()

    @contextlib.contextmanager
    def region(self):
        visible = len(self.pool)
        try:
            with subgraph() as graph:
                yield graph
        finally:
            del self.pool[visible:]

    def branch(self, depth):
        test, kinds, sides = self.pick(BOOL, ()), [self.kind() for _ in range(self.random.randint(0, 3))], {}
        for name in ops.branch.regions:
            with self.region() as sides[name]:
                self.steps(self.random.randint(0, 3), depth)
                sides[name].outputs = [self.pick(*kind) for kind in kinds]
        return list(zip(ops.branch(test, **sides), [shape for _, shape in kinds]))

    def loop(self, depth):
        kinds = [(BOOL, ())] + [self.kind() for _ in range(self.random.randint(1, 3))]
        initial, breaks = [self.pick(*kind) for kind in kinds], self.random.random() < 0.5
        go = ops.logical_not(initial[0]) if breaks else self.pick(BOOL, ())
        with self.region() as body:
            iterations = ops.add(body.add_input(INT, ()), constant(1))
            self.pool += [(body.add_input(dtype, (None,) * len(shape)), shape) for dtype, shape in kinds]
            self.steps(self.random.randint(1, 5), depth)
            state, again = (
                [self.pick(*kind) for kind in kinds],
                ops.less(iterations, constant(self.random.randint(1, 3))),
            )
            body.outputs = [ops.logical_and(ops.logical_not(state[0]), again) if breaks else again, iterations, *state]
        return list(zip(ops.loop(go, constant(0), *initial, body=body)[1:], [shape for _, shape in kinds]))

    def call(self, depth):
        if not self.bodies or self.random.random() < 0.5:
            outer, self.pool = self.pool, []
            kinds, results = [self.kind() for _ in range(3)], [self.kind() for _ in range(2)]
            with building(Graph()) as body:
                self.pool = [(body.add_input(dtype, (None,) * len(shape)), shape) for dtype, shape in kinds]
                self.steps(self.random.randint(1, 4), depth)
                body.outputs = [self.pick(*kind) for kind in results]
            self.pool = outer
            self.bodies.append((body, kinds, results))
        body, kinds, results = self.random.choice(self.bodies)
        return list(zip(ops.call(*[self.pick(*kind) for kind in kinds], body=body), [shape for _, shape in results]))


def tolerance_for(graph):
    """A power may become a product or a root, and NumPy's is not always rounded to the nearest."""
    return 1e-6 if any(node.op is ops.power and node.output.dtype.is_floating for node in graph.walk()) else 0


def assert_same(got, want, tolerance=0):
    """Equal, with NaN, the infinities and the signs of zeros in the same places."""
    if isinstance(want, (list, tuple)):
        assert isinstance(got, (list, tuple)) and len(got) == len(want), (got, want)
        for pair in zip(got, want):
            assert_same(*pair, tolerance)
    elif isinstance(want, str) or want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        np.testing.assert_allclose(got, want, rtol=tolerance, strict=True)
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0))


def assert_well_formed(graph, visible=frozenset(), seen=None):
    """Each value is defined once, before its uses, in the graph that it names, with the type that its op gives."""
    seen, visible = set() if seen is None else seen, set(visible)

    def define(values, producer):
        assert seen.isdisjoint(values)
        assert all(value.graph is graph and value.producer is producer for value in values)
        seen.update(values)
        visible.update(values)

    define(graph.inputs, None)
    for node in graph.nodes:
        assert visible.issuperset(node.inputs), node
        for inner in node.subgraphs:
            assert inner.parent is graph
            assert_well_formed(inner, visible, seen)
        assert [value.type for value in node.outputs] == node.op.result_types(node.inputs, node.attrs), node
        define(node.outputs, node)
    assert visible.issuperset(graph.outputs)
