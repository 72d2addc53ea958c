"""Adding nodes to one of TensorFlow's functions, or to its top graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.export.tensorflow.schemas import LACKING, SCHEMAS
from autograph.runtime import dtypes
from autograph.runtime.cells import Cell
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.runtime.shapes import Shape
from autograph.tracing.concrete.graph_def import shape_proto, tensor_proto
from autograph.tracing.concrete.operations import Names, identifier
from autograph.tracing.concrete.schema import DATA_TYPES, message

RESOURCE = DType("resource", object)  # A handle to a Variable.
_LARGEST_SHARED = 16  # Elements.


class ShapeAttr(NamedTuple):
    """A shape, as distinct from a list of ints."""

    shape: Shape


class FunctionAttr(NamedTuple):
    """A function of the library."""

    name: str


def _operator(op: str, reflected: bool = False) -> Callable[[TfValue, Any], TfValue]:
    return lambda self, other: self.builder.op(op, *((other, self) if reflected else (self, other)))


@dataclasses.dataclass(eq=False)
class TfValue:
    """One result of a node, or a parameter. A Python number that meets it takes its dtype."""

    builder: Builder
    name: str
    dtype: DType
    node: Any = None  # Its NodeDef, if it is the only result.
    constant: np.ndarray | None = None

    __add__, __sub__, __rsub__, __mul__ = _operator("AddV2"), _operator("Sub"), _operator("Sub", True), _operator("Mul")
    __or__, __xor__ = _operator("BitwiseOr"), _operator("BitwiseXor")
    __lshift__, __rshift__ = _operator("LeftShift"), _operator("RightShift")

    def cast(self, dtype: DType) -> TfValue:
        """The tensor in a dtype."""
        if self.dtype is dtype:
            return self
        if self.constant is not None and self.dtype.is_integer and dtype.is_integer:
            return self.builder.constant(self.constant.astype(dtype.dtype))
        return self.builder.op("Cast", self, DstT=dtype)

    def as_index(self) -> TfValue:
        """The integers in a dtype that TensorFlow takes for sizes and positions."""
        is_small = self.constant is not None and np.abs(self.constant).max(initial=0) < 2**31
        return self.cast(dtypes.int32 if is_small or self.dtype is dtypes.int32 else dtypes.int64)

    def shaped(self, shape: Shape) -> TfValue:
        """Note what we know of the shape, since TensorFlow may infer less."""
        if self.node is not None and self.constant is None and shape is not None:
            self.node.attr["_output_shapes"].CopyFrom(attribute([ShapeAttr(shape)]))
        return self


def _field(value: Any) -> tuple[str, Any]:
    match value:
        case bool() | np.bool_():
            return "b", bool(value)
        case int() | np.integer():
            return "i", int(value)
        case str():
            return "s", value.encode(errors="backslashreplace")
        case DType():
            return "type", DATA_TYPES[value.name]
        case ShapeAttr():
            return "shape", shape_proto(value.shape)
        case FunctionAttr():
            return "func", {"name": value.name}
    return "tensor", tensor_proto(value)


def attribute(value: Any) -> Any:
    """The AttrValue of a Python value."""
    if not isinstance(value, list):
        return message("AttrValue")(**dict([_field(value)]))
    fields = [_field(item) for item in value]
    return message("AttrValue")(list={fields[0][0]: [item for _, item in fields]} if fields else {})


class Builder:
    """The nodes of one graph. TensorFlow orders nodes by their edges alone, so effects get edges between them."""

    def __init__(self, in_function: bool) -> None:
        self.nodes: list[Any] = []
        self.handles: dict[Cell, TfValue] = {}
        self.unchanged: dict[Cell, TfValue] = {}  # The values of Variables that were read before the call.
        self._in_function = in_function
        self._names = Names()
        self._parameters: list[tuple[Any, Shape]] = []
        self._constants: dict[Any, TfValue] = {}
        self._effects: list[str] = []
        self._reads: list[str] = []  # Since the last effect.

    def parameter(self, kind: Type, label: str | None = None) -> TfValue:
        """A new parameter of the function."""
        stem = identifier(label or "argument").lower()
        name = self._names.unique(stem if stem[0].isalpha() else f"argument_{stem}")
        self._parameters.append((message("ArgDef")(name=name, type=DATA_TYPES[kind.dtype.name]), kind.shape))
        return TfValue(self, name, kind.dtype)

    @property
    def parameter_shapes(self) -> list[Shape]:
        """What is known of each parameter's shape."""
        return [shape for _, shape in self._parameters]

    def handle(self, cell: Cell) -> TfValue:
        """A new parameter of the function, for a Variable."""
        handle = self.parameter(Type(RESOURCE, ()), "resource")
        self._parameters[-1][0].handle_data.add(dtype=DATA_TYPES[cell.dtype.name], shape=shape_proto(cell.shape))
        return handle

    def constant(self, array: np.ndarray) -> TfValue:
        """A Const node. Small ones are shared."""
        is_small = array.size <= _LARGEST_SHARED and not array.dtype.hasobject
        key = (array.dtype, array.shape, array.tobytes()) if is_small else id(array)
        if key not in self._constants:
            self._constants[key] = self.op("Const", value=array, dtype=dtypes.FROM_NUMPY[array.dtype])
            self._constants[key].constant = array
        return self._constants[key]

    def text(self, text: str | list[str]) -> TfValue:
        """A constant string, or a vector of them."""
        items = [text] if isinstance(text, str) else text
        return self.constant(
            np.array([item.encode(errors="backslashreplace") for item in items], object).reshape(np.shape(text))
        )

    def read(self, cell: Cell) -> TfValue:
        """A Variable's value. A cell that was not passed is the one that stands for fresh entropy."""
        if cell in self.unchanged:
            return self.unchanged[cell]
        if cell in self.handles:
            value = self.op("ReadVariableOp", self.handles[cell], dtype=cell.dtype, after_effects=True)
        else:
            bounds = [self.constant(np.array(bound, np.int64)) for bound in (0, 2**62)]
            value = self.op("RandomUniformInt", cell.shape, *bounds, after_effects=True)
        self._reads.append(self.nodes[-1].name)
        return value

    def effect(self, op: str, *operands: Any, **attrs: Any) -> Any:
        """Add a node that must run, after every read and effect so far."""
        results = self.op(op, *operands, after_effects=True, **attrs)
        self.nodes[-1].input.extend(f"^{name}" for name in self._reads)
        self._effects.append(self.nodes[-1].name)
        self._reads = []
        return results

    def op(
        self, op: str, /, *operands: Any, after_effects: bool = False, named: str | None = None, **attrs: Any
    ) -> Any:
        """Add a node. It gives a value, or a list for an op that may have another number of results."""
        schema = SCHEMAS[op]
        roles = _roles(schema.operands, len(operands))
        given = {
            role: operand.dtype
            for role, operand in zip(roles, operands)
            if isinstance(operand, TfValue) and role != "_"
        }
        inputs = [
            operand
            if isinstance(operand, TfValue)
            else self.constant(np.array(operand, given.get(role, dtypes.int32).dtype))
            for role, operand in zip(roles, operands)
        ]
        if inputs and inputs[0].dtype.name in LACKING.get(op, "").split():
            return self._widened(op, inputs, roles, attrs)
        for role in schema.operands:
            found = [x.dtype for x, its_role in zip(inputs, roles) if its_role == role]
            attrs |= {} if role == "_" else {role.strip("*+"): found if role[-1] == "+" else found[0]}
            attrs |= {"N": len(found)} if role[-1] == "*" else {}
        edges = [x.name for x in inputs] + [f"^{name}" for name in self._effects[-1:] if after_effects]
        node = message("NodeDef")(
            name=self._names.unique(named or op),
            op=op,
            input=edges,
            attr={name: attribute(value) for name, value in attrs.items()},
        )
        self.nodes.append(node)
        return self._results(
            node,
            [(name, attrs.get(kind, RESOURCE if kind == "resource" else kind)) for name, kind in schema.results],
        )

    def _widened(self, op: str, inputs: list[TfValue], roles: list[str], attrs: dict[str, Any]) -> TfValue:
        narrow = inputs[0].dtype
        wide = dtypes.float32 if narrow.is_floating else dtypes.int64
        result = self.op(op, *[x.cast(wide) if role == roles[0] else x for x, role in zip(inputs, roles)], **attrs)
        return result.cast(narrow) if result.dtype is wide else result

    def _results(self, node: Any, results: list[tuple[str, Any]]) -> Any:
        outputs: list[TfValue] = []
        for name, kinds in results:
            for position, kind in enumerate(kinds if isinstance(kinds, list) else [kinds]):
                reference = f"{node.name}:{name}:{position}" if self._in_function else f"{node.name}:{len(outputs)}"
                outputs.append(TfValue(self, reference, dtypes.as_dtype(kind)))
        if len(results) != 1 or isinstance(results[0][1], list):
            return outputs
        outputs[0].node = node
        return outputs[0]

    def function(self, name: str, results: Sequence[TfValue], known: Sequence[Shape]) -> Any:
        """The FunctionDef of all that was added. `known` has the shapes of the first results."""
        copies = [self.op("Identity", result, after_effects=True) for result in results]
        for copy, shape in zip(copies, known):
            copy.shaped(shape)
        returned = {self._names.unique("result"): copy for copy in copies}
        signature = message("OpDef")(
            name=name,
            input_arg=[parameter for parameter, _ in self._parameters],
            output_arg=[{"name": label, "type": DATA_TYPES[copy.dtype.name]} for label, copy in returned.items()],
            is_stateful=bool(self._effects or self._reads),
            control_output=self._effects,
        )
        return message("FunctionDef")(
            signature=signature,
            node_def=self.nodes,
            ret={label: copy.name for label, copy in returned.items()},
            control_ret={effect: effect for effect in self._effects},
            attr={"_input_shapes": attribute([ShapeAttr(shape) for shape in self.parameter_shapes])},
        )


def _roles(declared: list[str], count: int) -> list[str]:
    """The declared operand that each of so many operands belongs to."""
    repeats = count - len(declared) + 1
    return [role for role in declared for _ in range(repeats if role[-1] in "*+" else 1)]
