"""`saved_model.save`. The folder is a SavedModel of TensorFlow's, with fields of ours that TensorFlow passes over.

Those hold each graph exactly as it was traced, and checksums. The objects and the signatures are described only once,
in TensorFlow's terms.
"""

from __future__ import annotations

import hashlib
import inspect
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autograph.api.conversion import converted
from autograph.api.holdings import is_container
from autograph.api.module import Module
from autograph.export import bundle, files, functions, python_state, random_state, restoring, structures, tracking
from autograph.export.checks import reading
from autograph.export.decoding import Document
from autograph.export.encoding import Encoder
from autograph.export.functions import DEFAULT_SIGNATURE, ClosedFunction
from autograph.export.loaded import Loaded, LoadedFunction
from autograph.export.tensorflow.session import add_session
from autograph.export.tensorflow.writing import Library
from autograph.export.tracking import ObjectGraph, Trackable, cell_of
from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph
from autograph.tracing import context
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.concrete.graph_def import shape_proto
from autograph.tracing.concrete.operations import identifier
from autograph.tracing.concrete.schema import DATA_TYPES, message
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.specs import TensorSpec
from autograph.tracing.variable import Variable

MODEL_FILE, WEIGHTS = "saved_model.pb", "variables/variables"
UNNAMED = "_unnamed_state"  # The root's child for what functions use, but no attribute leads to.
CONSTRAINT = "_constraint"  # A Variable's child, which TensorFlow too makes an attribute of that name.
IDENTIFIERS = {
    "object": "_generic_user_object",
    "signatures": "signature_map",
    "dict": "trackable_dict_wrapper",
    "list": "trackable_list_wrapper",
    "tuple": "trackable_tuple_wrapper",
}
_FUNCTIONS = (Function, LoadedFunction, ConcreteFunction)
_PLAIN = (type(None), bool, int, float, str)
_LARGEST_CONSTANT = 2**20  # Bytes. Larger ones are stored once, with the weights: a protocol buffer ends at 2 GiB.


def save(obj: Any, export_dir: str | os.PathLike[str], signatures: Any = None, options: Any = None) -> None:
    """Write a Module's Variables and decorated functions to a folder, which `load` and TensorFlow can both read.

    A function keeps the trace for its `input_signature`, or else each trace that it has so far. `signatures` are the
    entry points for serving: a dict of ConcreteFunctions, or of functions with an `input_signature`, or a single one,
    which is then called "serving_default". Whatever happens, the folder holds the whole of the old model or of the new.
    """
    if context.is_tracing():
        raise NotImplementedError("A model cannot be saved inside a tf.function. Fix: save it outside the function.")
    if isinstance(obj, _FUNCTIONS):
        obj = _Holder({"__call__": obj})
    if not isinstance(obj, (Module, Trackable)):
        raise ValueError(
            f"tf.saved_model.save needs a tf.Module, a Checkpoint or a tf.function, not a {type(obj).__name__}."
        )
    restoring.look_again()
    files.replace(Path(export_dir), _Model(obj, signatures).contents())


class _Holder(Trackable):
    """An object that exists only in the file, to hold named children."""

    def __init__(self, held: Mapping[str, Any], identifier: str = "object") -> None:
        self.held, self.identifier = dict(held), identifier

    def _tracked(self) -> dict[str, Any]:
        return self.held


class _Signature(Trackable):
    """An entry point, as a node of the object graph."""

    def __init__(self, function: ClosedFunction) -> None:
        self.function = function

    def _tracked(self) -> dict[str, Any]:
        return {}


def _methods(value: Any) -> dict[str, Any]:
    if not isinstance(value, (Module, Trackable)):
        return {}
    methods = inspect.getmembers_static(type(value), lambda each: isinstance(getattr(each, "__func__", each), Function))
    return {name: getattr(value, name) for name, _ in methods}


class _Model:
    """All that is to be saved. Making it runs every check, so a refusal leaves the folder untouched."""

    def __init__(self, root: Any, signatures: Any) -> None:
        self._closed: dict[int, tuple[ConcreteFunction, ClosedFunction]] = {}
        self._traces: dict[Any, list[ClosedFunction]] = {}
        self._constraints: dict[Cell, Any] = {}
        entries = {name: self._entry(name, function) for name, function in _named(signatures).items()}
        while True:  # Tracing may make Variables, and Modules with functions of their own.
            self.objects = ObjectGraph(root, _FUNCTIONS, self._functions_of)
            fresh = [
                value for value in self.objects.objects if isinstance(value, _FUNCTIONS) and value not in self._traces
            ]
            if not fresh:
                break
            for function in fresh:
                traces = [function] if isinstance(function, ConcreteFunction) else functions.traces_of(function)
                self._traces[function] = [self._close(concrete) for concrete in traces]
        python_state.require_stateless(concrete for concrete, _ in self._closed.values())
        if "signatures" in self.objects.children[0] and not isinstance(root, Loaded):
            raise ValueError("A saved model keeps its entry points in the attribute `signatures`. Fix: rename yours.")
        if signatures is None:
            entries = self._default_signatures(root)
        self.signatures = {name: functions.as_signature(function, name) for name, function in entries.items()}
        self.objects.attach(
            "signatures", _Holder({name: _Signature(each) for name, each in self.signatures.items()}, "signatures")
        )
        self._gather_state([function.graph for _, function in self._closed.values()])

    def _functions_of(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Variable) or value.constraint is None:
            return _methods(value)
        if (cell := value._cell) not in self._constraints:
            constraint, spec = converted(value.constraint), TensorSpec(cell.shape, cell.dtype)
            self._constraints[cell] = Function(lambda x: constraint(x), converted, [spec])
        return {CONSTRAINT: self._constraints[cell]}

    def _close(self, concrete: ConcreteFunction) -> ClosedFunction:
        if id(concrete) not in self._closed:
            self._closed[id(concrete)] = concrete, functions.close(concrete)
        return self._closed[id(concrete)][1]

    def _entry(self, name: str, function: Any) -> ClosedFunction:
        if isinstance(function, (Function, LoadedFunction)) and function.input_signature is not None:
            function = function.get_concrete_function()
        if not isinstance(function, ConcreteFunction):
            raise ValueError(
                f"The signature {name!r} must be a ConcreteFunction, or a tf.function with an input_signature, "
                f"not {function!r:.80}.\n"
                "Fix: pass `function.get_concrete_function(tf.TensorSpec(...))`."
            )
        return self._close(function)

    def _default_signatures(self, root: Any) -> dict[str, ClosedFunction]:
        """Those that a loaded model came with; or else the root's one function, if it can be a signature as it is."""
        inherited = tracking.parts(root).get("signatures")
        if isinstance(inherited, Mapping) and inherited:
            return {name: self._entry(name, function) for name, function in inherited.items()}
        parts = (self.objects.objects[number] for number in self.objects.children[0].values())
        held = (part for part in parts if isinstance(part, _FUNCTIONS))
        candidates = [
            each
            for each in held
            if isinstance(each, ConcreteFunction) or getattr(each, "input_signature", None) is not None
        ]
        if len(candidates) != 1:
            return {}
        try:
            functions.as_signature(self._traces[candidates[0]][0], DEFAULT_SIGNATURE)
        except ValueError:
            return {}
        return {DEFAULT_SIGNATURE: self._traces[candidates[0]][0]}

    def _gather_state(self, graphs: list[Graph]) -> None:
        """Give a node to each Variable that no attribute leads to, and to each large constant."""
        cells: dict[Cell, None] = {}
        self.stored: dict[int, Cell] = {}
        for graph in graphs:  # It grows as custom gradients are found.
            for node in graph.walk():
                cells |= dict.fromkeys([node.attrs["cell"]] if "cell" in node.attrs else [])
                if "gradient" in node.attrs:
                    graphs.append(node.attrs["gradient"].backward)
                if node.op is ops.constant and (array := node.attrs["value"]).nbytes > _LARGEST_CONSTANT:
                    self.stored.setdefault(id(array), Cell(array, node.output.dtype, array.shape, "constant"))
        for path, value in self.objects.left_out():
            if isinstance(value, tracking.State):
                cells[cell_of(value)] = None
            else:
                warnings.warn(f"{tracking.why_left_out(path, value)} The model is saved without it.", stacklevel=4)
        known = {cell_of(state) for state in self.objects.states().values()} | {random_state.entropy()}
        self.unnamed = [
            cell if cell.owner() is None else cell.owner()
            for cell in [*cells, *self.stored.values()]
            if cell not in known
        ]
        if self.unnamed:
            names = (UNNAMED + "_" * count for count in range(len(self.objects.children[0]) + 1))
            self.objects.attach(next(name for name in names if name not in self.objects.children[0]), self.unnamed)
        self.numbers = {cell_of(state): number for number, state in self.objects.states().items()}

    def contents(self) -> dict[str, list[Any]]:
        """The files, by name."""
        self._encoder, self._library = Encoder(stored=self.stored), Library(self.stored, random_state.entropy())
        self._names: dict[Graph, str] = {}
        model = message("SavedModel")(saved_model_schema_version=1)
        self._meta = model.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        for value, children, path in zip(self.objects.objects, self.objects.children, self.objects.paths):
            self._meta.object_graph_def.nodes.add(children=tracking.references(children), **self._describe(value, path))
        keys = {cell: self.objects.key(number) for cell, number in self.numbers.items()}
        served = {
            name: (self._names[each.graph], each, self._library.cells([each.graph]))
            for name, each in self.signatures.items()
        }
        arrays = self.objects.arrays()
        add_session(self._meta, self._library.functions, keys, served, arrays[tracking.OBJECT_GRAPH_KEY])
        numbers = {name: self._encoder.function(graph) for graph, name in self._names.items()}
        roles = random_state.roles()
        bindings = [roles.get(cell) or self.numbers[cell] for cell in self._encoder.cells]
        passing = [self.numbers[cell] for cell in [*self.stored.values(), *roles] if cell in self.numbers]
        weights = bundle.contents(WEIGHTS, arrays)
        outlines = {
            number: _outline(value, children)
            for number, (value, children) in enumerate(zip(self.objects.objects, self.objects.children))
            if _kind(value) in ("dict", "list", "tuple")
        }
        model.graphs = self._encoder.finish(
            concrete_functions=numbers, bindings=bindings, not_variables=passing, outlines=outlines
        )
        with reading("What was about to be saved"):  # Better no save than one that cannot be loaded.
            Document(model.graphs).functions(list(self._encoder.cells))
        model.weights_digest = hashlib.sha256(weights[f"{WEIGHTS}.index"][0]).digest()
        data = model.SerializeToString(deterministic=True)
        return {**weights, MODEL_FILE: [data, seal(data)]}

    def _describe(self, value: Any, path: tuple[str, ...]) -> dict[str, Any]:
        if isinstance(value, (Variable, Cell)):
            cell, trainable = cell_of(value), isinstance(value, Variable) and value.trainable
            described = {"dtype": DATA_TYPES[cell.dtype.name], "shape": shape_proto(cell.shape), "trainable": trainable}
            return {"variable": {**described, "name": _variable_name(cell.name)}}
        if isinstance(value, (_Signature, ConcreteFunction)):
            function = value.function if isinstance(value, _Signature) else self._traces[value][0]
            count = len(function.labels) if not function.arguments[1] or len(function.labels) == 1 else 0
            described = {"argument_keywords": function.labels, "allowed_positional_arguments": count}
            return {"bare_concrete_function": {"concrete_function_name": self._write(function, path[-1]), **described}}
        if isinstance(value, (Function, LoadedFunction)):
            names = [self._write(function, path[-1]) for function in self._traces[value]]
            return {"function": {"concrete_functions": names, "function_spec": functions.parameters_of(value)}}
        return {"user_object": {"identifier": IDENTIFIERS[_kind(value)], "version": {"producer": 1, "min_consumer": 1}}}

    def _write(self, function: ClosedFunction, stem: str) -> str:
        graph = function.graph
        if graph not in self._names:
            self._encoder.function(graph)
            self._names[graph] = self._library.add(graph, identifier(stem), function.labels)
            saved = self._meta.object_graph_def.concrete_functions[self._names[graph]]
            saved.bound_inputs.extend(self.numbers[cell] for cell in self._library.cells([graph]))
            saved.canonicalized_input_signature.CopyFrom(structures.encode(function.arguments))
            saved.output_signature.CopyFrom(structures.encode(function.result))
        return self._names[graph]


def seal(data: bytes) -> bytes:
    """The field that ends a model's file: a checksum of all that comes before it."""
    return message("SavedModel")(digest=hashlib.sha256(data).digest()).SerializeToString()


def _named(signatures: Any) -> Mapping[str, Any]:
    named = (
        signatures if isinstance(signatures, Mapping) else {} if signatures is None else {DEFAULT_SIGNATURE: signatures}
    )
    for name in named:
        if not isinstance(name, str) or not name:
            raise ValueError(f"A signature's name must be a string, not {name!r:.80}.")
    return named


def _kind(value: Any) -> str:
    if isinstance(value, _Holder):
        return value.identifier
    if isinstance(value, Module):
        return "object"
    if isinstance(value, tuple):
        return "object" if hasattr(value, "_fields") else "tuple"
    return "dict" if isinstance(value, Mapping) else "list" if is_container(value) else "object"


def _outline(container: Any, children: Mapping[str, int]) -> dict[str, Any]:
    """A container's names in order, each with its item if that is a number or a string."""
    is_dict = isinstance(container, Mapping)
    items = container.items() if is_dict else enumerate(getattr(container, "flat", container))
    return {
        str(key): item if type(item) in _PLAIN else None
        for key, item in items
        if not is_dict or type(item) in _PLAIN or str(key) in children
    }


def _variable_name(name: str) -> str:
    """TensorFlow refuses to load a Variable whose name is not that of a scope."""
    is_valid = name.isascii() and name[:1].isalnum() and all(letter.isalnum() or letter in "_./-" for letter in name)
    return name if is_valid else identifier(name)
