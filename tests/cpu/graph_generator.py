"""Random tensor graphs: views, broadcasts, aliasing, in-place state, unknown sizes, Variables and control flow.

Each graph tensor is built beside an example of its value, which tells what fits with what. Floats, and the parts of
complex numbers, are small and whole, so that the order of a sum cannot matter and results can be compared exactly.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.errors import OpError
from autograph.tracing import arithmetic, arrays, context, regions
from autograph.tracing.dispatch import apply
from autograph.tracing.indexing import update
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import EagerTensor, Tensor

DTYPES = [np.float32, np.float32, np.float64, np.int32, np.int64, np.int8, np.uint8, np.complex64, np.complex128]
SIZES = [0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 21, 33, 40, 45, 50, 70]
LARGE_SIZES = [130, 257, 300, 512]
MOST_ELEMENTS = 300_000


class Item(NamedTuple):
    tensor: Tensor
    example: np.ndarray


def by_parts(function):
    """A function of real tensors, for complex ones too."""

    def extended(*tensors):
        if not tensors[0].dtype.is_complex:
            return function(*tensors)
        parts = [function(*[apply(part, x) for x in tensors]) for part in (ops.real, ops.imaginary)]
        return apply(ops.make_complex, *parts)

    return extended


def real(x):
    return apply(ops.real, x) if x.dtype.is_complex else x


@by_parts
def bounded(x):
    return arithmetic.minimum(arithmetic.maximum(x, -9), 9) if x.dtype.is_floating else x


def wrapped(x, modulus):
    return by_parts(lambda part: part % modulus)(x)


class Generator:
    def __init__(self, random, kinds=DTYPES):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.sizes = [random.choice(LARGE_SIZES if random.random() < 0.12 else SIZES) for _ in range(3)]
        self.dtype, self.hidden = random.choice(kinds), random.choice([0, 0, 0.3, 0.8])
        self.trace, self.pool, self.depth = context.Trace(), [], 0
        self.arguments = [self.array() for _ in range(random.randint(1, 4))]
        self.initial = [self.array() for _ in range(random.choice([0, 0, 1, 2]))]
        self.cells = [Cell(array, dtypes.as_dtype(array.dtype), array.shape, "v") for array in self.initial]
        with context.running(self.trace):
            self.pool += [self.placeholder(array) for array in self.arguments]
            self.steps(random.randint(2, 14))
            results = self.pool[-2:] + random.choices(self.pool, k=2)
            regions.set_outputs(self.trace.graph, [item.tensor for item in results])

    def array(self, shape=None):
        while shape is None or np.prod(shape) > MOST_ELEMENTS:
            shape = [
                self.random.choice([*self.sizes, *self.sizes, 1])
                for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 3]))
            ]
        values = self.numbers.integers(-3, 6, shape)
        if np.dtype(self.dtype).kind == "c":
            values = values + 1j * self.numbers.integers(-3, 6, shape)
        return np.asarray(values).astype(self.dtype)

    def placeholder(self, example, known=None):
        known = example.shape if known is None else known
        shape = tuple(None if self.random.random() < self.hidden else size for size in known)
        return Item(regions.placeholder(dtypes.as_dtype(example.dtype), shape), example)

    def pick(self, fits=lambda example: True):
        items = [item for item in self.pool if fits(item.example)]
        return self.random.choice(items[-3:] if self.random.random() < 0.6 else items) if items else None

    def constant(self, array):
        return Item(as_tensor(array), np.asarray(array))

    def like(self, shape):
        return self.pick(lambda example: example.shape == tuple(shape)) or self.constant(self.array(shape))

    def add(self, function, *items, keep=True):
        """Apply a function to the tensors, unless it fails on their examples."""
        try:
            with context.running(None):
                example = function(*[EagerTensor(item.example) for item in items])._array
        except OpError:
            if self.random.random() < 0.03:  # The run has to fail in the same words.
                with contextlib.suppress(OpError):
                    function(*[item.tensor for item in items])
            return None
        if example.size > MOST_ELEMENTS or example.ndim > 4:
            return None
        item = Item(function(*[item.tensor for item in items]), example)
        self.pool += [item] * keep
        return item

    def steps(self, count):
        kinds = [self.elementwise] * 4 + [self.view, self.update, self.reduction, self.join] * 2
        kinds += [
            self.gather,
            self.product,
            self.layers,
            self.sized,
            self.order,
            self.resize,
            self.variable,
            self.variable,
        ]
        for _ in range(count):
            self.random.choice(kinds + [self.branch, self.loop] * (2 - self.depth))(self.pick())

    def index(self, size, shape=()):
        """Positions below `size` that depend on the data."""
        source = self.like(shape)
        return self.add(lambda x: arrays.cast(x, dtypes.int32) % max(size, 1), source, keep=False)

    def axis(self, x):
        return self.random.randrange(-x.example.ndim, x.example.ndim) if x.example.ndim else 0

    def elementwise(self, x):
        functions = [
            lambda a, b: bounded(a + b),
            lambda a, b: bounded(a * b - a),
            lambda a, b: arrays.select(real(a) > real(b), a - 1, b),
            by_parts(arithmetic.maximum),
            by_parts(lambda a, b: a % (abs(b) % 5 + 1)),
            lambda a, b: apply(ops.conjugate, a) if a.dtype.is_complex else abs(a),
            lambda a, b: arrays.broadcast_to(b, arrays.shape(a)),
            lambda a, b: arrays.zeros_like(a),
            lambda a, b: apply(ops.sum_to_shape, bounded(a + b), arrays.shape(b)),
        ]
        fitting = self.pick(lambda y: all(1 in (m, n) or m == n for m, n in zip(y.shape[::-1], x.example.shape[::-1])))
        other = fitting if self.random.random() < 0.9 else self.pick()
        if np.prod(x.example.shape, dtype=float) * other.example.size < 1e8 or other.example.shape == x.example.shape:
            self.add(self.random.choice(functions), x, other)

    def key(self, x):
        """A function from scalar tensors to a subscript, and those tensors."""
        parts, scalars = [], []
        for size in x.example.shape[: self.random.randint(0, x.example.ndim)]:
            kind = self.random.choice(["int", "tensor", "slice", "slice", "from", "step", "all"])
            bounds = [self.random.choice([None, self.random.randint(-size - 1, size + 1), 1, -1]) for _ in range(2)]
            step = self.random.choice([None, None, 2, -1, 3, -2])
            scalars.append(self.index(size))
            parts.append(
                {
                    "int": lambda i, at=self.random.randint(-size, max(size - 1, 0)): at,
                    "tensor": lambda i, back=self.random.choice([0, size]): i - back,
                    "slice": lambda i, bounds=bounds, step=step: slice(*bounds, step),
                    "from": lambda i, step=step: slice(i, i + 3, step),
                    "step": lambda i: slice(None, None, i * 2 - 3),
                    "all": lambda i: slice(None),
                }[kind]
            )
        return lambda *values: tuple(part(value) for part, value in zip(parts, values)), scalars

    def view(self, x):
        key, scalars = self.key(x)
        order, axis = self.random.sample(range(x.example.ndim), x.example.ndim), self.axis(x)
        window = {"axis": axis, "size": 2, "stride": self.random.randint(1, 3), "dilation": self.random.randint(1, 2)}

        def there_and_back(a):
            attrs = {"axis": axis % max(a.ndim, 1), "stride": window["stride"], "dilation": window["dilation"]}
            windows = apply(ops.windows, a, **window)
            return apply(ops.overlap_add, windows, arrays.integers(arrays.dimension(a, axis)), **attrs)

        functions = [
            lambda a, *values: a[key(*values)],
            lambda a, *values: a[key(*values)],
            lambda a, *_: arrays.transpose(a, order),
            lambda a, *_: arrays.reshape(a, [-1]),
            lambda a, *_: arrays.reshape(a, arrays.shape(a)[::-1]),
            lambda a, *_, size=self.random.choice(self.sizes): arrays.reshape(a, [-1, size]),
            lambda a, *_: arrays.expand_dims(a, axis),
            lambda a, *_: apply(ops.windows, a, **window),
            lambda a, *_: there_and_back(a),
        ]
        self.add(self.random.choice(functions), x, *scalars)

    def change(self, x):
        """An update's op, operands and attrs, as a function of tensors; and those tensors."""
        combine = self.random.choice(["set", "set", "add", "add" if x.tensor.dtype.is_complex else "max"])
        if self.random.random() < 0.5 and x.example.ndim:
            axis = self.axis(x) % x.example.ndim
            index = self.index(x.example.shape[axis], self.random.choice([(), (2,), (self.sizes[0],)]))
            region = self.add(lambda a, i: apply(ops.gather, a, i, axis=axis), x, index, keep=False)
            scatter = lambda a, u, i: (ops.scatter, [u, i], {"axis": axis, "combine": combine})
            return region and (scatter, [x, self.like(region.example.shape), index])
        key, scalars = self.key(x)
        region = self.add(lambda a, *values: a[key(*values)], x, *scalars, keep=self.random.random() < 0.3)
        sliced = lambda a, u, *values: update(a, key(*values), u, combine)
        return region and (sliced, [x, self.like(region.example.shape), *scalars])

    def update(self, x):
        def updated(*tensors):
            op, operands, attrs = describe(*tensors)
            return apply(op, tensors[0], *operands, **attrs)

        if found := self.change(x):
            describe, items = found
            self.add(updated, *items)

    def gather(self, x):
        if x.example.ndim:
            axis = self.axis(x) % x.example.ndim
            shape = self.pick(lambda example: example.size < 100) or self.constant(self.array([2]))
            indices = [
                self.index(size, shape.example.shape) for size in x.example.shape[axis:][: self.random.randint(1, 2)]
            ]
            self.add(lambda a, *picks: apply(ops.gather, a, *picks, axis=axis), x, *indices)

    def reduction(self, x):
        axes, axis = [a for a in range(x.example.ndim) if self.random.random() < 0.5], self.axis(x)
        keepdims = self.random.random() < 0.5
        functions = [
            lambda a: bounded(wrapped(arrays.reduce(ops.reduce_sum, a, axes, keepdims), 7)),
            lambda a: a - wrapped(arrays.reduce(ops.reduce_sum, a, axis, True), 5),
            by_parts(lambda a: bounded(arrays.reduce(ops.reduce_max, a, axes, keepdims))),
            lambda a: arrays.cast(arrays.reduce(ops.reduce_any, real(a) > 4, axes, keepdims), a.dtype),
            lambda a: arrays.cast(apply(ops.argmin, real(a), axis=axis) % 11, a.dtype),
            lambda a: wrapped(apply(ops.cumsum, a, axis=axis), 7),
        ]
        self.add(self.random.choice(functions), x)

    def join(self, x):
        axis, other = self.axis(x), self.pick(lambda example: example.ndim == x.example.ndim)
        amounts = np.asarray(self.numbers.integers(0, 3, (x.example.ndim, 2)))
        functions = [
            lambda a, b: arrays.concat([a, b], axis),
            lambda a, b: arrays.concat([a, b, a], 0),
            lambda a, b: arrays.stack([a, b], axis),
            lambda a, b: apply(ops.pad, a, as_tensor(amounts), as_tensor(2, a.dtype)),
        ]
        self.add(self.random.choice(functions), x, other)

    def product(self, x):
        if x.example.ndim >= 2:
            flags = self.random.random() < 0.4, self.random.random() < 0.4
            sizes = [x.example.shape[-2 if flags[0] else -1], self.random.choice(self.sizes)]
            batch = x.example.shape[:-2] if self.random.random() < 0.5 else ()
            other = self.like([*batch, *(sizes[::-1] if flags[1] else sizes)])
            self.add(lambda a, b: bounded(arithmetic.matmul(bounded(a), b, *flags)), x, other)

    def layers(self, x):
        """Products and row-wise steps in a row, on rows that may be enough for several bands."""
        if x.example.ndim != 2 or (len(x.example) < 48 and self.random.random() < 0.5):
            rows = self.random.choice([48, 61, 100, 400, 1600])
            self.pool.append(self.constant(self.array([rows, self.random.choice(SIZES[4:])])))
            self.elementwise(self.pool[-1])
        for _ in range(self.random.randint(2, 4)):
            self.random.choice([self.product] * 3 + [self.elementwise, self.reduction])(self.pool[-1])

    def sized(self, x):
        """Shapes with a size that is an int32 from the data."""
        count, axis = self.index(self.random.choice([3, 6, 23])), self.axis(x)

        def repeated(a, size):
            sizes = [*arrays.dimensions(a), size]
            return arrays.broadcast_to(arrays.expand_dims(a, -1), arrays.sizes(sizes))

        def regrouped(a, size):
            flat = arrays.reshape(a, [-1])
            rows = arrays.cast(arrays.shape(flat)[0], dtypes.int32) // (size + 1)
            return arrays.reshape(flat[: rows * (size + 1)], arrays.stack([rows, size + 1], 0))

        functions = [
            repeated,
            regrouped,
            lambda a, size: arrays.transpose(regrouped(a, size), [1, 0]),
            lambda a, size: wrapped(apply(ops.cumsum, repeated(a, size), axis=axis), 7),
            lambda a, size: a[..., :size],
        ]
        self.add(self.random.choice(functions), x, count)

    def order(self, x):
        descending, most = self.random.random() < 0.5, self.random.choice([1, 3, 1000])

        def positions(a):
            count = arithmetic.minimum(arrays.integers(arrays.dimension(a, -1)), most)
            return apply(ops.argsort, a, count, descending=descending)

        functions = [
            lambda a: arrays.cast(positions(a) % 13, a.dtype),
            lambda a: a[real(a) > 1] if a.ndim else a,
            lambda a: arrays.cast(
                apply(ops.search_sorted, apply(ops.cumsum, abs(a) % 2, axis=-1)[..., :60], a[..., :60], side="left"),
                a.dtype,
            ),
        ]
        chosen = self.random.choice(functions)
        self.add(chosen if chosen is functions[1] else by_parts(chosen), x)

    def resize(self, x):
        growth = self.random.choice([-1, 1, 1, 5])
        if x.example.ndim:
            sizes = lambda a: arrays.sizes([arrays.dimension(a, 0) + growth, *arrays.dimensions(a)[1:]])
            self.add(lambda a: apply(ops.resize, a, sizes(a)), x)

    def variable(self, _):
        if not self.cells:
            return
        position = self.random.randrange(len(self.cells))
        cell, kind = self.cells[position], self.random.choice(["read", "assign", "update"])
        x = Item(apply(ops.read_variable, cell=cell), self.initial[position])
        self.pool += [x] * (kind == "read" or self.random.random() < 0.5)
        if kind == "assign":
            value = self.like(cell.shape).tensor
            apply(ops.assign_variable, self.random.choice([value, bounded(value + x.tensor)]), cell=cell)
        elif kind == "update" and (found := self.change(x)):
            op, operands, attrs = found[0](*[item.tensor for item in found[1]])
            op = ops.scatter_variable if op is ops.scatter else ops.slice_update_variable
            apply(op, *operands, cell=cell, **attrs)

    @contextlib.contextmanager
    def inside(self):
        graph, pool = regions.subgraph(), self.pool
        self.pool, self.depth = list(pool), self.depth + 1
        with context.recording(graph):
            yield graph
        self.pool, self.depth = pool, self.depth - 1

    def successor(self, item, any_size=False):
        same = lambda example: example.ndim == item.example.ndim if any_size else example.shape == item.example.shape
        return self.pick(same) or item

    def branch(self, x):
        test, models = self.add(lambda a: a > 0, self.index(2), keep=False), [x, *self.random.choices(self.pool, k=2)]
        sides = []
        for _ in range(2):
            with self.inside() as graph:
                self.steps(self.random.randint(0, 3))
                sides.append((graph, [self.successor(model, self.random.random() < 0.2) for model in models]))
        results = regions.add_if(
            test.tensor, *[part for graph, items in sides for part in (graph, [item.tensor for item in items])]
        )
        self.pool += [Item(result, item.example) for result, item in zip(results, sides[not test.example][1])]

    def loop(self, x):
        iterations, initial = self.index(4), [x, *self.random.choices(self.pool, k=self.random.randint(0, 2))]
        with self.inside() as graph:
            count, state = (
                regions.placeholder(dtypes.int32, ()),
                [self.placeholder(i.example, i.tensor._shape) for i in initial],
            )
            self.pool += [Item(arrays.cast(count, self.dtype), np.zeros((), self.dtype)), *state]
            self.steps(self.random.randint(1, 5))
            following = [
                arrays.ensure_shape(
                    self.successor(item, set(item.tensor._shape) == {None} and self.random.random() < 0.3).tensor,
                    item.tensor._shape,
                )
                for item in state
            ]
            again, following = count + 1 < iterations.tensor, [count + 1, *following]
        results = regions.add_while(
            iterations.tensor > 0, [as_tensor(0), *[item.tensor for item in initial]], graph, again, following
        )
        self.pool += [Item(result, item.example) for result, item in zip(results[1:], initial)]

    def outcome(self, run):
        """What `run(*arguments)` gives or raises, and what it leaves in the Variables."""
        for cell, array in zip(self.cells, self.initial):
            cell.write(array)
        try:
            results = list(run(*self.arguments))
        except OpError as error:
            results = [np.array(f"{type(error).__name__}: {error}")]
        return results + [cell.read() for cell in self.cells]
