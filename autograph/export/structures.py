"""Arguments and results as StructuredValues: nests of TensorSpecs and of plain Python values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from autograph.export import protos
from autograph.export.checks import UnsupportedError, require
from autograph.runtime.dtypes import DType
from autograph.tracing import tree
from autograph.tracing.concrete.graph_def import shape_proto, tensor_proto
from autograph.tracing.concrete.schema import DATA_TYPES, message
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import EagerTensor
from autograph.tracing.tensor_shape import TensorShape

_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


def plain(value: Any) -> Any:
    """A tree with dicts for its mappings, and named tuples for its records. That is all that a file can hold."""
    return tree.fold(lambda leaf: leaf, _plain_node, value)


def _plain_node(node: Any, children: list[Any]) -> Any:
    if isinstance(node, Mapping):
        return tree.rebuild(dict(node), children)
    if tree.is_record(node):
        return record_class(type(node).__name__, tree.keys(node))(*children)
    if isinstance(node, list):
        return children
    return tuple.__new__(type(node) if hasattr(node, "_fields") else tuple, children)


class _Record(tuple[Any, ...]):
    """A named tuple. Those of `collections` are made from source text, which names from a file must not become."""

    _fields: tuple[str, ...] = ()

    def __new__(cls, /, *items: Any, **named: Any) -> Any:
        if len(items) + len(named) != len(cls._fields) or named.keys() != set(cls._fields[len(items) :]):
            raise TypeError(f"{cls.__name__} has the fields {', '.join(cls._fields)}")
        return super().__new__(cls, (*items, *(named[name] for name in cls._fields[len(items) :])))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes: Any) -> Any:
        return type(self)(**{**self._asdict(), **changes})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={item!r}' for name, item in self._asdict().items())})"


@functools.lru_cache(1024)
def record_class(name: str, fields: tuple[str, ...]) -> type[_Record]:
    """The named tuple of a name and some fields."""
    getters = {
        field: property(operator.itemgetter(position)) for position, field in enumerate(fields) if field[:1] != "_"
    }
    return type(name, (_Record,), {**getters, "_fields": fields, "__slots__": ()})


def encode(value: Any) -> Any:
    """The message for a `plain` nest."""
    return message("StructuredValue")(**_fields(value))


def _fields(value: Any) -> dict[str, Any]:
    if value is None:
        return {"none_value": {}}
    if type(value) in _SCALARS and not (type(value) is int and abs(value) >= 2**63):
        return {_SCALARS[type(value)]: value}
    if isinstance(value, TensorSpec):
        return {
            "tensor_spec_value": {
                "name": value.name,
                "shape": shape_proto(value._shape),
                "dtype": DATA_TYPES[value.dtype.name],
            }
        }
    if isinstance(value, DType):
        return {"tensor_dtype_value": DATA_TYPES[value.name]}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": shape_proto(value._sizes)}
    if isinstance(value, EagerTensor) or (isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"):
        return {"tensor_value" if isinstance(value, EagerTensor) else "numpy_value": tensor_proto(np.asarray(value))}
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {"dict_value": {"fields": {key: encode(item) for key, item in value.items()}}}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = [{"key": name, "value": encode(item)} for name, item in zip(value._fields, value)]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, (list, tuple)):
        return {
            "list_value" if isinstance(value, list) else "tuple_value": {"values": [encode(item) for item in value]}
        }
    raise UnsupportedError(
        "a dict whose keys are not strings" if isinstance(value, dict) else f"a {type(value).__name__}"
    )


def decode(proto: Any) -> Any:
    """The nest in a message."""
    kind = proto.WhichOneof("value")
    if kind in (None, "type_spec_value"):
        raise UnsupportedError(
            "A function of the model takes or gives something other than tensors, such as a dataset or a ragged tensor."
        )
    value = getattr(proto, kind)
    match kind:
        case "none_value":
            return None
        case "tensor_spec_value":
            return TensorSpec(protos.shape_of(value.shape), protos.dtype_of(value.dtype), value.name or None)
        case "tensor_dtype_value":
            return protos.dtype_of(value)
        case "tensor_shape_value":
            return TensorShape(protos.shape_of(value))
        case "tensor_value" | "numpy_value":
            return EagerTensor(protos.array_of(value)) if kind == "tensor_value" else protos.array_of(value)
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            names = tuple(pair.key for pair in value.values)
            require(len(set(names)) == len(names), "a named tuple has a field twice")
            return record_class(value.name, names)(*[decode(pair.value) for pair in value.values])
        case "list_value" | "tuple_value":
            return (list if kind == "list_value" else tuple)(map(decode, value.values))
    return value
