"""Sums of products. Each becomes a matmul between transposes and reshapes, which cost nothing in machine code."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from autograph.api.arguments import Size, axis_list, axis_of, expect, ranked
from autograph.api.elementwise import conj
from autograph.runtime import ops, shapes
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import dimensions
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import static, unify
from autograph.tracing.tensor import Tensor

_EQUATION = re.compile(r"(?:[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*(?:,|$))+")
_UNKNOWN_SIZE = 64  # A guess that only steers the order of contractions.


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes. The others broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("matmul: an operand may be transposed or adjoint, but not both")
    if output_type is not None:
        a, b = arrays.cast(a, output_type), arrays.cast(b, output_type)
    a, b = conj(a) if adjoint_a else a, conj(b) if adjoint_b else b
    return arithmetic.matmul(a, b, transpose_a or adjoint_a, transpose_b or adjoint_b)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of a matrix and a vector. Leading axes broadcast."""
    a, b = unify(a, b)
    column = ranked(b, "matvec", "the vector", 1)[..., None]
    return matmul(ranked(a, "matvec", "the matrix", 2), column, transpose_a, adjoint_a=adjoint_a)[..., 0]


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sum products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    a, b = unify(a, b)
    ranks, axes = (arrays.rank(a, "tensordot"), arrays.rank(b, "tensordot")), static(axes, "axes")
    if isinstance(axes, int):
        expect(0 <= axes <= min(ranks), "tensordot", f"shapes {a.shape} and {b.shape} do not have {axes} axes to sum")
        axes = list(range(-axes, 0)), list(range(axes))
    left, right = (
        [axis_of(x, axis, "tensordot") for axis in axis_list(side)] for x, side in zip((a, b), axes, strict=True)
    )
    distinct = len(set(left)) == len(left) == len(right) == len(set(right))
    expect(distinct, "tensordot", f"axes {left} and {right} do not pair up")
    labels = [left[right.index(axis)] if axis in right else ranks[0] + axis for axis in range(ranks[1])]
    result = [label for label in [*range(ranks[0]), *labels] if label not in left]
    return _contract("tensordot", [_Term(a, list(range(ranks[0]))), _Term(b, list(labels))], result)


def einsum(equation: str, *inputs: Any, optimize: Any = "greedy", name: str | None = None) -> Tensor:
    """A sum of products in Einstein's notation, such as `"bij,bjk->bik"`. Axes under `...` broadcast."""
    sources, arrow, target = equation.replace(" ", "").partition("->")
    if not (_EQUATION.fullmatch(sources) and _EQUATION.fullmatch(target)) or "," in target:
        raise ValueError(f"einsum: {equation!r} is not an equation such as 'ij,jk->ik'")
    operands = sources.split(",")
    expect(len(operands) == len(inputs), "einsum", f"{equation!r} takes {len(operands)} tensors, not {len(inputs)}")
    terms = [_labelled(x, subscripts) for x, subscripts in zip(unify(*inputs), operands)]
    counts = collections.Counter(label for term in terms for label in term.labels)
    dots = sorted(label for label in counts if isinstance(label, _Dot))
    if not arrow:
        target = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    before, ellipsis, after = target.partition("...")
    result = [*before, *dots, *after]
    if len(set(result)) < len(result) or not set(result) <= set(counts) or (dots and not ellipsis):
        raise ValueError(f"einsum: the result of {equation!r} must name axes of the inputs, each once, and keep `...`")
    return _contract("einsum", terms, result)


class _Dot(NamedTuple):
    """The label of an axis under `...`, counted from the last of them."""

    position: int


class _Term(NamedTuple):
    """An operand of `einsum`, with the labels of its axes."""

    tensor: Tensor
    labels: list[Hashable]  # One for each axis.

    def sizes(self, labels: Sequence[Hashable]) -> list[Size]:
        return [arrays.dimension(self.tensor, self.labels.index(label)) for label in labels]

    def arranged(self, labels: Sequence[Hashable]) -> Tensor:
        """The tensor with its axes in this order, and an axis of size 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        x = self.tensor if order == sorted(order) else arrays.transpose(self.tensor, order)
        if len(order) == len(labels):
            return x
        return x[tuple(slice(None) if label in self.labels else None for label in labels)]


def _labelled(x: Tensor, subscripts: str) -> _Term:
    before, ellipsis, after = subscripts.partition("...")
    named = len(before + after)
    x = ranked(x, "einsum", f"the operand {subscripts!r}", named, shapes.MAX_RANK if ellipsis else named)
    return _Term(x, [*before, *map(_Dot, range(named - arrays.rank(x, "einsum"), 0)), *after])


def _contract(op: str, terms: list[_Term], result: Sequence[Hashable]) -> Tensor:
    sizes: dict[Hashable, Size] = {}
    for term in terms:
        for label, size in zip(term.labels, dimensions(term.tensor)):
            if label in sizes and not isinstance(label, _Dot):
                role = f"the sizes of axis {label!r}"
                expect(sizes[label] == size, op, f"{role} must be equal, but are {{}} and {{}}", sizes[label], size)
            if label not in sizes or isinstance(size, int):
                sizes[label] = size

    def needed(*taken: _Term) -> set[Hashable]:
        return {*result, *(label for term in terms if all(term is not t for t in taken) for label in term.labels)}

    def cost(pair: tuple[_Term, _Term]) -> int:
        labels = {*pair[0].labels, *pair[1].labels} & needed(*pair)
        return math.prod(sizes[label] if isinstance(sizes[label], int) else _UNKNOWN_SIZE for label in labels)

    terms = [_summed(_diagonal(term), needed(term)) for term in terms]
    while len(terms) > 1:  # Greedily, the pair whose product is smallest.
        a, b = min(itertools.combinations(terms, 2), key=cost)
        terms = [_product(a, b, needed(a, b)), *(term for term in terms if term is not a and term is not b)]
    return terms[0].arranged(result)


def _diagonal(term: _Term) -> _Term:
    """Leave one axis for each label."""
    labels = list(dict.fromkeys(term.labels))
    if labels == term.labels:
        return term
    positions = {label: _Term(arrays.arange(size), [label]) for label, size in zip(labels, term.sizes(labels))}
    indices = [positions[label].arranged(labels) for label in term.labels]
    return _Term(apply(ops.gather, term.tensor, *indices, axis=0), labels)


def _summed(term: _Term, needed: Collection[Hashable]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    kept = [label for label in term.labels if label in needed]
    return _Term(arrays.reduce(ops.reduce_sum, term.tensor, axes), kept) if axes else term


def _product(a: _Term, b: _Term, needed: Collection[Hashable]) -> _Term:
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns
    if not (inner and (rows or columns)):  # An outer or a dot product, which fuses with its neighbours.
        return _summed(_Term(a.arranged(labels + inner) * b.arranged(labels + inner), labels + inner), needed)
    product = arithmetic.matmul(_matrix(a, batch, rows, inner), _matrix(b, batch, inner, columns))
    if len(rows) != 1 or len(columns) != 1:
        product = arrays.reshape(product, dimensions(product)[:-2] + a.sizes(rows) + b.sizes(columns))
    return _Term(product, labels)


def _matrix(term: _Term, batch: list[Hashable], rows: list[Hashable], columns: list[Hashable]) -> Tensor:
    x = term.arranged(batch + rows + columns)
    if len(rows) == len(columns) == 1:
        return x
    return arrays.reshape(x, [*term.sizes(batch), math.prod(term.sizes(rows)), math.prod(term.sizes(columns))])
