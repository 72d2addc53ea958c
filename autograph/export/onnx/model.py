"""A ConcreteFunction as an ONNX file: the names of its inputs and outputs, its weights, and the writing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from autograph.export import files
from autograph.export.onnx.translation import Translation, require_plain, user_error
from autograph.export.onnx.writer import NotExportableError, OnnxValue, Writer, element_type
from autograph.runtime import dtypes
from autograph.runtime.graph import Graph
from autograph.runtime.optimize import optimize

OPSET, IR_VERSION = 21, 10
LARGEST_INSIDE = 1 << 30  # Bytes of weights. A protobuf message cannot reach 2 GiB, so more go in a file of their own.
_PAGE = 4096


class Model(NamedTuple):
    """A model without its weights, and those by name."""

    proto: onnx.ModelProto
    weights: dict[str, np.ndarray]


def translate(graph: Graph, name: str, inputs: Sequence[str], outputs: Sequence[str], captured: Sequence[Any]) -> Model:
    """The model of a graph whose last inputs are the `captured` arrays. Only the outputs that are named are kept."""
    variables, written, taken = graph.cells(), graph.cells(written=True), set[str]()
    if not (outputs or written):
        raise ValueError(f"{name}() returns no tensor, and an ONNX model needs an output. Fix: return one.")
    graph = optimize(graph)
    inputs = [_unused(each, taken) for each in inputs]
    outputs = [_unused(each, taken, warn=True) for each in outputs]
    stems = {cell: _unused(cell.name.removesuffix(":0"), taken) for cell in variables}
    finals = [_unused(f"{stems[cell]}:updated", taken) for cell in written]
    writer = Writer(taken)
    try:
        for label, value in [*zip(inputs, graph.inputs), *[(stem, cell) for cell, stem in stems.items()]]:
            require_plain([value], f"`{label}`")
        constants = [writer.constant(array, value.dtype) for array, value in zip(captured, graph.inputs[len(inputs) :])]
    except NotExportableError as error:
        raise user_error(error) from None

    arguments = [OnnxValue(writer, label, value.dtype) for label, value in zip(inputs, graph.inputs)]
    state = {cell: OnnxValue(writer, stem, cell.dtype) for cell, stem in stems.items()}
    writer.weights.update({stems[cell]: cell.read() for cell in [*graph.cells(), *written]})
    translation = Translation(writer, state)
    results = translation.graph(graph, arguments + constants)[: len(outputs)]
    for node in translation.dropped[:1]:
        warnings.warn(f"ONNX cannot print, so the exported model leaves that out.\n{node.location or ''}", stacklevel=3)
    if written:
        state_names = ", ".join(f"`{stems[cell]}`" for cell in written)
        warnings.warn(
            f"ONNX keeps no state between calls, and {name}() changes Variables or draws random numbers. Each call "
            f"starts from the present values of {state_names}, unless each output `NAME:updated` is fed back.",
            stacklevel=3,
        )

    results += [translation.state[cell] for cell in written]
    shapes = [each.shape for each in graph.outputs[: len(outputs)]] + [cell.shape for cell in written]
    declared_outputs = []
    for label, result, shape in zip(outputs + finals, results, shapes):
        writer.nodes.append(helper.make_node("Identity", [result.name], [label]))
        declared_outputs.append(OnnxValue(writer, label, result.dtype).declared(shape))
    declared_inputs = [x.declared(value.shape) for x, value in zip(arguments, graph.inputs)]
    declared_inputs += [state[cell].declared(cell.shape) for cell in written]
    main = helper.make_graph(writer.nodes, name or "function", declared_inputs, declared_outputs)
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(main, opset_imports=opsets, ir_version=IR_VERSION, producer_name="autograph")
    return Model(proto, writer.weights)


def _unused(wanted: str, taken: set[str], warn: bool = False) -> str:
    name, number = wanted or "value", 0
    while name in taken:
        name = f"{wanted}_{(number := number + 1)}"
    if warn and name != wanted:
        warnings.warn(
            f"ONNX gives a name to one value only, so the output `{wanted}` is called `{name}`.", stacklevel=5
        )
    taken.add(name)
    return name


def write(model: Model, path: Path) -> None:
    """Put the model in a file, whole or not at all."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Fix: give the path of a file, such as {path / 'model.onnx'}.")
    proto, beside = model.proto, f"{path.name}.data"
    is_large = sum(array.nbytes for array in model.weights.values()) > LARGEST_INSIDE
    outside: list[np.ndarray] = []
    offset = 0
    for name, array in model.weights.items():
        if not is_large or array.nbytes < _PAGE or array.dtype.hasobject:
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
            continue
        tensor = proto.graph.initializer.add(name=name, dims=array.shape, data_location=onnx.TensorProto.EXTERNAL)
        tensor.data_type = element_type(dtypes.as_dtype(array.dtype))
        for key, value in {"location": beside, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        outside.append(array)
        offset += array.nbytes + -array.nbytes % _PAGE
    contents: dict[str, files.Contents] = {beside: _paged(outside)} if outside else {}
    files.replace(Path(os.path.abspath(path)).parent, {**contents, path.name: [proto.SerializeToString()]})


def _paged(arrays: Sequence[np.ndarray]) -> Iterator[Any]:
    """Each array starts on a page, so that a runtime can map it."""
    for array in arrays:
        yield np.ascontiguousarray(array)
        yield bytes(-array.nbytes % _PAGE)
