"""`saved_model.load`, for our own files and for TensorFlow's. All is read and checked before anything runs."""

from __future__ import annotations

import hashlib
import inspect
import os
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from autograph.export import files, protos, random_state, structures
from autograph.export.checks import MissingError, UnsupportedError, pick, reading, require, typed
from autograph.export.decoding import Document
from autograph.export.functions import specs_in
from autograph.export.loaded import Loaded, LoadedCallable, LoadedFunction
from autograph.export.restoring import SavedCheckpoint, children_of
from autograph.export.saving import CONSTRAINT, IDENTIFIERS, MODEL_FILE, UNNAMED, WEIGHTS, seal
from autograph.runtime import dtypes, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph
from autograph.tracing import context
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import EagerTensor
from autograph.tracing.variable import Variable

_KINDS = {identifier: kind for kind, identifier in IDENTIFIERS.items()}
_LONGEST_LIST = 2**20


def load(export_dir: str | os.PathLike[str], tags: Any = None, options: Any = None) -> Any:
    """The object that `save`, ours or TensorFlow's, wrote to a folder. Its `signatures` is a dict of ConcreteFunctions.

    Its functions are compiled like any other, and can be differentiated, called in a trace and saved again.
    """
    path = Path(export_dir) / MODEL_FILE
    if not path.exists():
        # Users often name the file itself, or the folder of versions that the server takes.
        near = [path.parent] if path.parent.name == MODEL_FILE and path.parent.exists() else []
        near += sorted(path.parent.glob(f"[0-9]*/{MODEL_FILE}"), key=lambda each: (len(str(each)), each))
        hint = f" There is one in {near[-1].parent}." if near else ""
        raise MissingError(f"There is no saved model in {os.fspath(export_dir)}: it has no {MODEL_FILE}.{hint}")
    with context.running(None):
        return files.read_settled(path, lambda: _load(path, tags))


def _load(path: Path, tags: Any) -> Any:
    with reading(str(path)):
        data = files.read(path)
        model = protos.parse("SavedModel", data)
        is_ours = bool(model.graphs or model.weights_digest or model.digest)
        if is_ours:
            require(data.endswith(seal(data[: -len(seal(b""))])), "its checksum does not match")
        document = Document(model.graphs) if is_ours else None
        require(model.meta_graphs, "it has no graph")
    meta = _tagged(model.meta_graphs, tags)
    weights = SavedCheckpoint.read(str(path.parent / WEIGHTS)) if meta.HasField("object_graph_def") else None
    with reading(str(path)):
        # Ours always has a version in its weights, so a file that was cut exactly before our fields is not mistaken.
        require(weights is None or is_ours or not weights.is_ours, "it is cut short, or has lost its checksum")
        if weights is None:
            require(not (path.parent / f"{WEIGHTS}.index").exists() or meta.signature_def, "it is cut short")
            raise UnsupportedError(
                f"{path} was written by TensorFlow 1. Fix: load it in TensorFlow 2 and save it again."
            )
        require(
            not is_ours or hashlib.sha256(weights.index_file).digest() == model.weights_digest,
            "its variables are those of another save",
        )
        return _Loader(meta, weights, document).root()


def _tagged(metas: Sequence[Any], tags: Any) -> Any:
    wanted = {tags} if isinstance(tags, str) else None if tags is None else set(tags)
    found = [meta for meta in metas if wanted in (None, set(meta.meta_info_def.tags))]
    if len(found) != 1:
        raise ValueError(
            f"The model has graphs for the tags {[list(meta.meta_info_def.tags) for meta in metas]}.\n"
            "Fix: pass one of them as `tags`."
        )
    return found[0]


class _Loader:
    """Rebuilds the objects of one MetaGraphDef. `document` has our own graphs, unless TensorFlow wrote the file."""

    def __init__(self, meta: Any, weights: SavedCheckpoint, document: Document | None) -> None:
        self._nodes, self._saved = meta.object_graph_def.nodes, meta.object_graph_def.concrete_functions
        require(self._nodes and self._nodes[0].WhichOneof("value") in ("user_object", "function"), "it has no root")
        self._children = [children_of(node, self._nodes) for node in self._nodes]
        self._objects: dict[int, Any] = {
            number: _variable(node.variable, weights.arrays.get(number))
            for number, node in enumerate(self._nodes)
            if node.HasField("variable")
        }
        self._hidden = set(document.entries["not_variables"]) if document else set()
        self._outlines = document.entries.get("outlines", {}) if document else {}
        self._graph_of: Callable[[str, list[TensorSpec], Sequence[int]], Graph]
        if document is None:
            from autograph.export.tensorflow.reading import Reader

            self._graph_of = Reader(meta, self._objects, self._function_names()).graph
        else:
            graphs = document.functions([self._cell(binding) for binding in document.entries["bindings"]])
            numbers = document.entries["concrete_functions"]
            self._graph_of = lambda name, specs, bound: pick(graphs, numbers[name], "function")
        self._concrete: dict[str, ConcreteFunction] = {}

    def _cell(self, binding: Any) -> Cell:
        return random_state.cell_for(binding) if type(binding) is str else self._objects[typed(binding, int)]._cell

    def _function_names(self) -> list[str]:
        bare = [
            node.bare_concrete_function.concrete_function_name
            for node in self._nodes
            if node.HasField("bare_concrete_function")
        ]
        return [*bare, *(name for node in self._nodes for name in node.function.concrete_functions)]

    def root(self) -> Any:
        """Objects may refer to each other in cycles, so all are made before any is filled."""
        names = {number: name for children in reversed(self._children) for name, number in children.items()}
        for number, node in enumerate(self._nodes):
            made = None if number in self._objects else self._make(node, number, names.get(number, "function"))
            if made is not None:
                self._objects[number] = made
        for number in reversed(range(len(self._nodes))):
            if self._kind(number) == "tuple":  # It cannot be filled later, and what it holds mostly comes after it.
                self._objects[number] = tuple(self._fill(number, []))
        for number in range(len(self._nodes)):
            if self._kind(number) in ("object", "dict", "list", "signatures"):
                self._fill(number, self._objects[number])
            elif self._nodes[number].HasField("variable") and CONSTRAINT in self._children[number]:
                self._objects[number]._constraint = typed(
                    self._objects[self._children[number][CONSTRAINT]], LoadedFunction
                )
        root = self._objects[0]
        if isinstance(root, Loaded):
            signatures = vars(root).get("signatures", {})
            require(
                type(signatures) is dict and all(isinstance(each, ConcreteFunction) for each in signatures.values()),
                "its signatures are not functions",
            )
            vars(root)["signatures"] = types.MappingProxyType(signatures)
            for name, held in list(vars(root).items()):
                if name.startswith(UNNAMED) and all(each is None for each in held):
                    del vars(root)[name]
        return root

    def _kind(self, number: int) -> str | None:
        node = self._nodes[number]
        if not node.HasField("user_object"):
            return None
        kind = _KINDS.get(node.user_object.identifier, "object")
        # TensorFlow gives a named tuple the children of both a tuple and an object.
        return "object" if kind == "tuple" and not all(map(str.isdecimal, self._children[number])) else kind

    def _make(self, node: Any, number: int, name: str) -> Any:
        kind = self._kind(number)
        if node.HasField("function"):
            spec = node.function.function_spec
            traces = [self._function(each, name) for each in node.function.concrete_functions]
            specs = structures.decode(spec.input_signature) if spec.HasField("input_signature") else None
            return LoadedFunction(name, traces, _signature(structures.decode(spec.fullargspec), spec.is_method), specs)
        if node.HasField("bare_concrete_function"):
            return self._function(node.bare_concrete_function.concrete_function_name, name)
        if kind == "object":
            return LoadedCallable() if "__call__" in self._children[number] else Loaded()
        return {} if kind in ("dict", "signatures") else [] if kind == "list" else None

    def _fill(self, number: int, holder: Any) -> Any:
        held = typed(self._outlines.get(str(number), {}), dict) | {
            name: self._objects[child]
            for name, child in self._children[number].items()
            if child in self._objects and child not in self._hidden
        }
        if isinstance(holder, list):  # Items that were not saved leave None in their places.
            length = max(map(int, held), default=-1) + 1
            require(length <= _LONGEST_LIST + len(held), "a list is far longer than what it holds")
            holder += map(held.get, map(str, range(length)))
        else:
            (holder if isinstance(holder, dict) else vars(holder)).update(held)
        return holder

    def _function(self, key: str, name: str) -> ConcreteFunction:
        if key not in self._concrete:
            require(key in self._saved, f"it lacks the function {key!r:.80}")
            saved = self._saved[key]
            args, kwargs = structures.decode(saved.canonicalized_input_signature)
            result = structures.decode(saved.output_signature)
            args, specs = _distinctly_named(args, typed(kwargs, dict)), specs_in((args, kwargs))
            graph = self._graph_of(key, specs, saved.bound_inputs)
            takes = all(shapes.covers(value.shape, spec._shape) for value, spec in zip(graph.inputs, specs))
            require(takes, f"the signature of {name!r:.80} is not that of its graph")
            self._concrete[key] = ConcreteFunction(graph, (args, kwargs), result, name)
        return self._concrete[key]


def _variable(saved: Any, array: Any) -> Variable:
    dtype, shape = protos.dtype_of(saved.dtype), protos.shape_of(saved.shape)
    fits = array is not None and dtypes.FROM_NUMPY[array.dtype] is dtype and shapes.covers(shape, array.shape)
    require(fits, f"its weights have no value that fits the Variable {saved.name!r:.80}")
    return Variable(EagerTensor(array), saved.trainable, validate_shape=shape is not None, name=saved.name, shape=shape)


def _distinctly_named(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """A ConcreteFunction knows its arguments by their specs' names, which TensorFlow lets repeat."""
    names = [*kwargs, *(each.name for each in args if isinstance(each, TensorSpec))]
    return tuple(
        TensorSpec(each._shape, each.dtype) if isinstance(each, TensorSpec) and names.count(each.name) > 1 else each
        for each in args
    )


def _signature(described: Any, is_method: bool) -> inspect.Signature:
    """The signature that a FullArgSpec describes."""
    kind = inspect.Parameter
    defaults = dict(zip(reversed(described.args), reversed(described.defaults or ())))
    defaults |= described.kwonlydefaults or {}
    kinds = [
        *((name, kind.POSITIONAL_OR_KEYWORD) for name in described.args[is_method:]),
        *([(described.varargs, kind.VAR_POSITIONAL)] if described.varargs else []),
        *((name, kind.KEYWORD_ONLY) for name in described.kwonlyargs or ()),
        *([(described.varkw, kind.VAR_KEYWORD)] if described.varkw else []),
    ]
    return inspect.Signature([kind(name, role, default=defaults.get(name, kind.empty)) for name, role in kinds])
