import operator

import numpy as np

from numpy_table.rows import ALL, INTEGERS, REALS, Early, Late, call, row


def index_of(d, x):
    """A subscript of every kind, which nearly always fits the array."""
    items, axis, picked = [], 0, d.shape((1, 2), most=3)
    has_mask = d.flag(0.25)
    for _ in range(d.randint(0, x.ndim + 1)):
        kind = d.one_of("int", "slice", "slice", "whole", "array", "array", d.one_of(None, ..., "bool"))
        if kind is None or (kind is ... and not any(item is ... for item in items)):
            items.append(kind)
            axis += d.randint(0, max(x.ndim - axis - 1, 0)) if kind is ... else 0
        elif kind == "bool":
            items.append(d.one_of(True, Late(True), np.True_, False))
        elif axis < x.ndim or d.flag(0.03):
            size = x.shape[axis] if axis < x.ndim else 1
            low, high = -size, max(size - 1 + d.flag(0.03), 0)
            if kind == "array" and has_mask:
                mask, has_mask, picked = d.array("bool", x.shape[axis : axis + d.randint(1, 2)]), False, (1,)
                items.append(d.one_of(mask, mask, Early(mask)))
                axis += mask.ndim - 1
            elif kind in ("array", "int"):
                shape = () if kind == "int" else d.stretchable(picked) or (1,)
                items.append(d.operand(INTEGERS, shape, low=low, high=high))
            else:
                parts = [d.one_of(None, d.late(d.randint(-6, 6))) for _ in range(2)]
                step = d.one_of(None, None, -1, d.late(2))
                items.append(slice(*parts, step) if kind == "slice" else slice(None))
            axis += 1
    return items[0] if len(items) == 1 and d.flag() else tuple(items)


def plain(index):
    if isinstance(index, tuple):
        return tuple(map(plain, index))
    if isinstance(index, slice):
        return slice(*plain((index.start, index.stop, index.step)))
    return index.value if isinstance(index, (Early, Late)) else index


def subscripted(d, among=ALL):
    """An array, an index, and the shape that it picks. NumPy may not check positions that pick nothing."""
    while True:
        x = d.array(among, rank=(0, 4), least=1)
        index = index_of(d, x)
        try:
            shape = np.shape(x[plain(index)])
        except IndexError:
            return x, index, None
        if all(shape) or d.flag(0.1):
            return x, index, shape


def assignment(d, among=ALL):
    x, index, shape = subscripted(d, among)
    if shape is None:
        return call(x, index, 1)
    shape = d.one_of((), shape, d.stretchable(shape), (1, *shape) if shape else ())
    value = d.operand(d.one_of(x.dtype.name, REALS), shape)
    # A tensor of rank 0 stands for a scalar.
    return call(x, index, value[()] if isinstance(value, np.ndarray) else value)


for number in range(4):
    row(operator.getitem, lambda d: call(*subscripted(d)[:2]), view=np.asarray, label=str(number))
    row(operator.setitem, assignment, label=str(number))

row(
    operator.setitem,
    lambda d: call(d.array(INTEGERS, (2,)), 0, d.one_of(d.operand(REALS[:-3], (), special=True), d.late(300.5))),
    label="out_of_range",
)
