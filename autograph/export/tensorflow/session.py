"""The top graph of a SavedModel, which is all that TensorFlow Serving and the C++ loader read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.export.functions import ClosedFunction
from autograph.export.tensorflow.builder import Builder, FunctionAttr, ShapeAttr, TfValue
from autograph.export.tracking import OBJECT_GRAPH_KEY
from autograph.runtime import dtypes
from autograph.runtime.cells import Cell
from autograph.tracing.concrete.graph_def import shape_proto
from autograph.tracing.concrete.operations import identifier
from autograph.tracing.concrete.schema import DATA_TYPES
from autograph.tracing.specs import TensorSpec

_VERSIONS = {"producer": 1882, "min_consumer": 12}
_BUNDLE_FORMAT = 2


def add_session(
    meta: Any,
    library: Sequence[Any],
    keys: Mapping[Cell, str],
    signatures: Mapping[str, tuple[str, ClosedFunction, list[Cell]]],
    object_graph: np.ndarray,
) -> None:
    """Fill a MetaGraphDef with a handle for each Variable, a call for each signature, and a saver."""
    b = Builder(in_function=False)
    for position, cell in enumerate(keys):
        name = f"{identifier(cell.name)}_{position}"
        b.handles[cell] = b.op(
            "VarHandleOp", named=name, shared_name=name, dtype=cell.dtype, shape=ShapeAttr(cell.shape)
        )
    for name, (function, closed, cells) in signatures.items():
        specs = dict(sorted(closed.arguments[1].items()))
        inputs = [
            b.op("Placeholder", named=identifier(f"{name}_{label}"), dtype=spec.dtype, shape=ShapeAttr(spec._shape))
            for label, spec in specs.items()
        ]
        results = dict(sorted(closed.result.items()))
        handles = [b.handles[cell] for cell in cells]
        outputs = b.op(
            "StatefulPartitionedCall",
            *inputs,
            *handles,
            Tout=[spec.dtype for spec in results.values()],
            f=FunctionAttr(function),
        )
        signature = meta.signature_def[name]
        signature.method_name = "tensorflow/serving/predict"
        _describe(signature.inputs, specs, inputs)
        _describe(signature.outputs, results, outputs)
    _add_saver(b, meta.saver_def, keys, object_graph)
    meta.graph_def.node.extend(b.nodes)
    meta.graph_def.library.function.extend(library)
    meta.graph_def.versions.producer, meta.graph_def.versions.min_consumer = _VERSIONS.values()


def _describe(table: Any, specs: Mapping[str, TensorSpec], values: Sequence[TfValue]) -> None:
    for (label, spec), value in zip(specs.items(), values):
        table[label].name, table[label].dtype = value.name, DATA_TYPES[spec.dtype.name]
        table[label].tensor_shape.CopyFrom(shape_proto(spec._shape))


def _add_saver(b: Builder, saver: Any, keys: Mapping[Cell, str], object_graph: np.ndarray) -> None:
    prefix = b.op("Placeholder", named="saver_filename", dtype=dtypes.string, shape=ShapeAttr(()))
    listed = b.text([*keys.values(), OBJECT_GRAPH_KEY]), b.text([""] * (len(keys) + 1))
    values = [b.op("ReadVariableOp", b.handles[cell], dtype=cell.dtype) for cell in keys]
    b.op("SaveV2", prefix, *listed, *values, b.constant(object_graph))
    saved = b.op("Identity", prefix, named="save")
    saved.node.input.append(f"^{b.nodes[-2].name}")
    restored = b.op("RestoreV2", prefix, *listed, dtypes=[*(cell.dtype for cell in keys), dtypes.string])
    first = len(b.nodes)
    for cell, value in zip(keys, restored):
        b.op("AssignVariableOp", b.handles[cell], value)
    b.op("NoOp", named="restore_all")
    b.nodes[-1].input.extend(f"^{node.name}" for node in b.nodes[first:-1])
    saver.filename_tensor_name, saver.save_tensor_name = prefix.name, saved.name
    saver.restore_op_name, saver.version = b.nodes[-1].name, _BUNDLE_FORMAT
