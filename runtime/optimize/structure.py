"""Rules about shapes, and about ops that only move elements."""

from __future__ import annotations

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.runtime.ops.indexing import OPERAND, Span
from autograph.runtime.ops.partial import static_value
from autograph.runtime.optimize.analysis import is_small, scalar, shape_source, size_source, uniform
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rules import literal, rewrites


@rewrites(ops.identity, ops.stop_gradient, switch=Switch.DEPENDENCIES)
def drop_identity(node: Node) -> Value:
    """Gradients are already in the graph, so neither op means anything more."""
    return node.inputs[0]


@rewrites(ops.shape, switch=Switch.SHAPES)
def look_through_for_shape(node: Node) -> Value | None:
    """Take a shape from its type, or from as early as possible, so that nothing is computed only to be measured."""
    (x,) = node.inputs
    if shapes.is_static(x.shape):
        return literal(x.shape, dtypes.int64)
    source = shape_source(x)
    match source.producer:
        case Node(op=ops.resize, inputs=[_, sizes]) | Node(op=ops.broadcast_to, inputs=[Value(shape=()), sizes]):
            return ops.cast(sizes, dtype=dtypes.int64) if sizes.dtype is not dtypes.int64 else sizes
    return None if source is x or source.shape != x.shape else ops.shape(source)


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def fold_known_sizes(node: Node) -> Value | None:
    """Replace the known part of a partly known shape with a constant."""
    match node.inputs[0].producer:
        case Node(op=ops.shape) | Node(op=ops.cast, inputs=[Value(producer=Node(op=ops.shape))]):
            if (known := static_value(node.output)) is not None:
                return ops.constant(value=known)
    return None


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def look_through_for_size(node: Node) -> Value | None:
    """Take one size from as early as possible, so that the arithmetic on equal sizes is seen to be the same."""
    match node.inputs[0].producer, node.attrs["index"]:
        case Node(op=ops.shape, inputs=[Value(shape=tuple(shape)) as x]), (int(axis),):
            source, its_axis = size_source(x, axis % len(shape))
            return None if source is x else ops.strided_slice(ops.shape(source), index=(its_axis,))
    return None


@rewrites(ops.ensure_shape, switch=Switch.SHAPES, keeps_failures=True)
def drop_proven_shape_check(node: Node) -> Value | None:
    """Remove a check of what the type already says."""
    return node.inputs[0] if shapes.covers(node.attrs["shape"], node.inputs[0].shape) else None


@rewrites(ops.reshape, ops.broadcast_to, ops.resize, ops.sum_to_shape, switch=Switch.SHAPES, keeps_failures=True)
def drop_change_to_same_shape(node: Node) -> Value | None:
    """Remove an op that asks for the shape that its operand has."""
    x, sizes = node.inputs
    if sizes.constant is not None:
        return x if shapes.is_static(x.shape) and x.shape == node.output.shape else None
    match sizes.producer:
        case Node(op=ops.shape, inputs=[model]) if shape_source(model) is shape_source(x):
            return x
    return None


@rewrites(ops.reshape, switch=Switch.SHAPES)
def merge_reshapes(node: Node) -> Value | None:
    """Replace two reshapes in a row with one. If the tensor is empty, what -1 stands for may depend on the first."""
    match node.inputs[0].producer:
        case Node(op=ops.reshape, inputs=[x, _]) if shapes.is_static(x.shape) and shapes.size(x.shape):
            return ops.reshape(x, node.inputs[1])
    return None


@rewrites(ops.sum_to_shape, switch=Switch.SHAPES, keeps_failures=True)
def sum_known_axes(node: Node) -> Value | None:
    """Once it is known which axes were stretched, undoing a broadcast is a plain sum."""
    (x, sizes), wanted = node.inputs, node.output.shape
    if x.shape is None or not shapes.is_static(wanted):
        return None
    padded = (1,) * (len(x.shape) - len(wanted)) + wanted
    axes = tuple(axis for axis, size in enumerate(padded) if size != x.shape[axis])
    if any(padded[axis] != 1 for axis in axes):
        return None
    return ops.reshape(ops.reduce_sum(x, axes=axes, keepdims=False) if axes else x, sizes)


@rewrites(ops.reshape, ops.transpose, ops.strided_slice, ops.broadcast_to, switch=Switch.SHAPES)
def rearrange_filling(node: Node) -> Value | None:
    """One number, however it is rearranged, is a broadcast of that number."""
    x, filling = node.inputs[0], uniform(node.inputs[0])
    if filling is None or x.shape == () or not shapes.is_static(node.output.shape):
        return None
    return ops.broadcast_to(ops.constant(value=filling), literal(node.output.shape, dtypes.int64))


def permutation(transpose: Node) -> tuple[int, ...] | None:
    """A Transpose's order of axes, if the rank is known."""
    shape = transpose.inputs[0].shape
    return None if shape is None else transpose.attrs["perm"] or tuple(reversed(range(len(shape))))


@rewrites(ops.transpose, switch=Switch.ARITHMETIC)
def merge_transposes(node: Node) -> Value | None:
    """Replace two transposes in a row with one, and one that moves nothing with its operand."""
    (x,), outer = node.inputs, permutation(node) or ()
    if outer == tuple(range(len(outer))):
        return x
    if x.producer is not None and x.producer.op is ops.transpose and (inner := permutation(x.producer)):
        return ops.transpose(x.producer.inputs[0], perm=tuple(inner[axis] for axis in outer))
    return None


@rewrites(ops.strided_slice, ops.slice_update, switch=Switch.SHAPES, keeps_failures=True)
def inline_constant_indices(node: Node) -> Value | None:
    """Move constant operands into the index, where the type rule can use them."""
    first = 1 if node.op is ops.strided_slice else 2
    if all(value.constant is None for value in node.inputs[first:]):
        return None
    given, kept = iter(node.inputs[first:]), node.inputs[:first]

    def part(item: object) -> object:
        if item is not OPERAND:
            return item
        value = next(given)
        if value.constant is None:
            kept.append(value)
        return OPERAND if value.constant is None else scalar(value)

    index = tuple(Span(*map(part, item)) if isinstance(item, Span) else part(item) for item in node.attrs["index"])
    return node.op(*kept, **node.attrs | {"index": index})


@rewrites(ops.gather, switch=Switch.SHAPES)
def gather_constant_as_slice(node: Node) -> Value | None:
    """A gather at constant scalars, which are in bounds, is a slice."""
    x, *indices = node.inputs
    positions = tuple(map(scalar, indices))
    if None in positions or x.shape is None:
        return None
    return ops.strided_slice(x, index=(Span(),) * (node.attrs["axis"] % len(x.shape)) + positions)


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def drop_whole_slice(node: Node) -> Value | None:
    """Remove `x[:]` and `x[...]`."""
    return node.inputs[0] if all(item is ... or item == Span() for item in node.attrs["index"]) else None


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def slice_of_pack(node: Node) -> Value | None:
    """Take items straight from what was stacked."""
    match node.inputs, node.attrs["index"]:
        case [Value(producer=Node(op=ops.pack, inputs=items, attrs={"axis": 0}))], [int(position), *rest]:
            if items[position].shape == (node.inputs[0].shape or ())[1:]:
                return ops.strided_slice(items[position], index=tuple(rest)) if rest else items[position]
        case [Value(producer=Node(op=ops.pack, inputs=items, attrs={"axis": 0}))], [Span() as span]:
            if items[slice(*span)] and all(map(is_small, items)):
                return ops.pack(*items[slice(*span)], axis=0)
    return None


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def column_of_pack(node: Node) -> Value | None:
    """Take a column of small stacked rows from each row. It undoes the nested lists that `gather_nd` is given."""
    match node.inputs, node.attrs["index"]:
        case [Value(shape=[_, _], producer=Node(op=ops.pack, inputs=rows, attrs={"axis": 0})) as x], [
            each,
            int(column),
        ]:
            if (each is ... or each == Span()) and is_small(x) and all(shapes.is_static(row.shape) for row in rows):
                return ops.pack(*[ops.strided_slice(row, index=(column,)) for row in rows], axis=0)
    return None


@rewrites(ops.scatter, switch=Switch.SHAPES, keeps_failures=True)
def scatter_one_position(node: Node) -> Value | None:
    """A scatter at a list of one position needs no lists."""
    x, updates, *indices = node.inputs
    if node.attrs["axis"] != 0 or not shapes.is_static(updates.shape) or any(index.shape != (1,) for index in indices):
        return None
    return ops.scatter(x, *[ops.strided_slice(value, index=(0,)) for value in (updates, *indices)], **node.attrs)


@rewrites(ops.strided_slice, switch=Switch.SHAPES)
def slice_of_concat(node: Node) -> Value | None:
    """Take a slice of a joined vector from the one part that it lies in."""
    match node.inputs, node.attrs["index"]:
        case [Value(shape=[int(length)], producer=Node(op=ops.concat, inputs=parts))], [
            int() | Span(step=None) as item
        ]:
            span = range(length)[slice(*item)] if isinstance(item, Span) else range(item % length, item % length + 1)
            start, stop = span.start, span.stop
            for part in parts:
                size = shapes.size(part.shape) or 0
                if 0 <= start < stop <= size:
                    if not isinstance(item, Span):
                        return ops.strided_slice(part, index=(start,))
                    return part if stop - start == size else ops.strided_slice(part, index=(Span(start, stop),))
                start, stop = start - size, stop - size
    return None


@rewrites(ops.concat, switch=Switch.SHAPES)
def drop_empty_parts(node: Node) -> Value | None:
    """Join only the parts that add something."""
    parts = [part for part in node.inputs if part.shape and part.shape[node.attrs["axis"]]] or node.inputs[:1]
    if len(parts) == 1:
        return parts[0]
    return ops.concat(*parts, **node.attrs) if len(parts) < len(node.inputs) else None
