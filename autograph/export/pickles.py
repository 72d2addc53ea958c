"""`tf.Unpickler`: opening the pickles of release 0.1.0, which name the private modules that it had.

The tables lead from those names to public names and to saved names (see `runtime.pickling`). Neither kind ever changes,
so moving a module needs no change here.
"""

from __future__ import annotations

import abc
import enum
import functools
import importlib
import pickle
from collections.abc import Callable
from typing import Any, Self

from autograph.runtime.errors import OpError
from autograph.runtime.pickling import BY_SAVED_NAME, pickled_as, public
from autograph.tracing import messages

# For each module of 0.1.0, the namespaces in which to look for its public names, in order.
_NAMESPACES = {
    "autograph.api.activations": "tf.nn",
    "autograph.api.callbacks": "tf",
    "autograph.api.config": "tf.config.threading tf.config",
    "autograph.api.contractions": "tf.linalg",
    "autograph.api.control_flow": "tf",
    "autograph.api.conversion": "tf.autograph.experimental tf",
    "autograph.api.convolution": "tf.nn",
    "autograph.api.creation": "tf",
    "autograph.api.data.dataset": "tf.data",
    "autograph.api.data.iterators": "tf.data",
    "autograph.api.debugging": "tf.debugging",
    "autograph.api.devices": "tf.config.experimental tf.config tf.debugging tf tf.test tf.test.experimental",
    "autograph.api.distribute.cluster": "tf.distribute",
    "autograph.api.distribute.coordinator": "tf.distribute.coordinator",
    "autograph.api.distribute.mirrored": "tf.distribute",
    "autograph.api.distribute.servers": "tf.distribute",
    "autograph.api.distribute.strategy": "tf.distribute",
    "autograph.api.distribute.sweep": "tf.distribute",
    "autograph.api.distribute.values": "tf.distribute tf.distribute.experimental",
    "autograph.api.elementwise": "tf.math tf tf.bitwise",
    "autograph.api.factorisations": "tf.linalg",
    "autograph.api.fourier": "tf.signal",
    "autograph.api.function": "tf",
    "autograph.api.generators": "tf.random",
    "autograph.api.gradients": "tf",
    "autograph.api.inspection": "tf",
    "autograph.api.layout": "tf",
    "autograph.api.losses": "tf.nn",
    "autograph.api.matrices": "tf.linalg",
    "autograph.api.module": "tf",
    "autograph.api.norms": "tf.linalg tf tf.math",
    "autograph.api.onnx": "tf.onnx",
    "autograph.api.optimizers": "tf.optimizers",
    "autograph.api.ordering": "tf tf.math",
    "autograph.api.pooling": "tf.nn",
    "autograph.api.printing": "tf",
    "autograph.api.random": "tf.random tf.nn",
    "autograph.api.reductions": "tf.math",
    "autograph.api.rows": "tf",
    "autograph.api.schedules": "tf.optimizers.schedules",
    "autograph.api.scopes": "tf",
    "autograph.api.segments": "tf.math tf",
    "autograph.api.selection": "tf",
    "autograph.api.special": "tf.math",
    "autograph.export.checkpoints": "tf.train",
    "autograph.export.listings": "tf.train",
    "autograph.export.loading": "tf.saved_model",
    "autograph.export.manager": "tf.train",
    "autograph.export.saving": "tf.saved_model",
    "runtime.dtypes": "tf",
    "runtime.errors": "tf.errors",
    "runtime.optimize.options": "tf.config.optimizer",
    "tracing.arithmetic": "tf.math tf.bitwise",
    "tracing.arrays": "tf",
    "tracing.gradients.custom": "tf",
    "tracing.gradients.tape": "tf",
    "tracing.indexed_slices": "tf",
    "tracing.nest": "tf.nest",
    "tracing.specs": "tf",
    "tracing.staging.errors": "tf.errors",
    "tracing.tensor": "tf tf.errors",
    "tracing.tensor_array": "tf",
    "tracing.tensor_shape": "tf",
    "tracing.variable": "tf",
}

# What had one name in its module, and has another in public.
_PUBLIC_NAMES = {
    "autograph.api.distribute.values.PerReplica": "tf.distribute.DistributedValues",
    "tracing.arithmetic.absolute": "tf.abs",
    "tracing.arithmetic.power": "tf.pow",
    "tracing.operands.as_tensor": "tf.convert_to_tensor",
    "tracing.tensor.TensorLike": "tf.Tensor",
}

# For each module of 0.1.0, its private names that a pickle could hold. They are now saved names.
_SAVED_NAMES = {
    "autograph.api.data.batching": "Batches PaddedBatches WholeBatches",
    "autograph.api.data.combining": "Concatenation FlatMap Zip",
    "autograph.api.data.functions": "Lookup Recipe Traced",
    "autograph.api.data.iterators": "EndOfData",
    "autograph.api.data.ordering": "Filter Repeat Shuffle",
    "autograph.api.data.ranges": "Range RangeBatches",
    "autograph.api.data.stage": "Map Skip Take",
    "autograph.api.data.structure": "Structure",
    "autograph.api.debugging": "Report",
    "autograph.api.devices": "_Scope",
    "autograph.api.distribute.values": "_Grouped",
    "autograph.api.factorisations": "LogMatrixDeterminant Qr",
    "autograph.api.optimizers": "_Slots",
    "autograph.api.ordering": "TopKV2 Unique UniqueWithCounts",
    "autograph.export.checks": "DamagedError MissingError UnsupportedError",
    "autograph.export.loaded": "NoTraceError",
    "autograph.export.messages": "Error Field Line",
    "autograph.inspection.explanation": "Explanation",
    "autograph.inspection.listing": "Note",
    "autograph.inspection.profile": "Profile",
    "runtime.devices": "DeviceError",
    "runtime.errors": "DTypeError Location ShapeError",
    "runtime.graph": "Graph Node Type Value",
    "runtime.ops.indexing": "Span _Operand",
    "runtime.ops.primitive": "named",
    "tracing.arrays": "Complaint",
    "tracing.function.traced": "Reason Reasons",
    "tracing.gradients.custom": "CustomGradient",
    "tracing.gradients.recording": "Recording",
    "tracing.item_list": "ItemList",
    "tracing.rows": "RaggedRows Rows",
    "tracing.tensor": "Reference",
    "tracing.variable": "_rebuild",
}

# Between them, these import every saved name that `import autograph` does not.
_LOADED_ON_DEMAND = (
    "autograph.optimizers",
    "autograph.linalg",
    "autograph.data",
    "autograph.inspection.profile",
    "autograph.inspection.explanation",
    "autograph.saved_model",
    "autograph.distribute",
)


class _Obsolete:
    """An object of a class that has gone or changed, as it was stored. What holds it reads it or drops it."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


@pickled_as("_Raise")
class _Raise:
    """Makes the error of a `raise` or an `assert` in a dataset's graph. Only those without text could be pickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (spec := state.pop("_realise", None)) is not None:
            fields = spec.arguments[0].state["fields"]
            if any(key[0] != "item" or "type" not in field.state for key, field in fields.items()):
                raise pickle.UnpicklingError("A dataset raises an exception that holds more than tensors as arguments.")
        self.kind, self.location, self._cause = state["kind"], state["location"], state["_cause"]

    def __call__(self, *arrays: Any) -> BaseException:
        error = self.kind.__new__(self.kind, *map(public("constant"), arrays))
        if isinstance(error, OpError):
            OpError.__init__(error, *error.args)
        elif self.location:
            error.add_note(f"Raised here, in the graph:\n{self.location}")
        error.__cause__ = self._cause
        return error


@pickled_as("_Overflow")
class _Overflow:
    """Makes the error of an overflow check in a dataset's graph. Unlike a function, it can have a saved name."""

    def __call__(self, dtype: Any, where: str) -> OverflowError:
        return OverflowError(f"a Python int that depends on a tensor does not fit in {dtype.name}; use a float{where}")


class OldMessage(abc.ABC):
    """The error of a check in a dataset's graph, from before errors were templates."""

    @abc.abstractmethod
    def as_error(self, operands: int) -> messages.Error:
        """The template. It cannot be made on loading, since only the node knows how many operands there are."""

    def __call__(self, *arrays: Any) -> Exception:
        return self.as_error(len(arrays))(*arrays)


@pickled_as("Complaint")
class _Complaint(str, OldMessage):
    def as_error(self, operands: int) -> messages.Error:
        return messages.invalid_argument(str(self), operands)


@pickled_as("Report")
class _Report(OldMessage):
    words: tuple[str | None, ...]
    edge: int

    def as_error(self, operands: int) -> messages.Error:
        return messages.failed_assertion(self.words, int(self.edge))


def _function(python_function: Any, transform: Any, input_signature: Any, reduce_retracing: bool) -> Any:
    """A decorated function. All that matters of `transform` is that it was None under `autograph=False`."""
    return public("function")(python_function, input_signature, transform is not None, None, reduce_retracing)


# What 0.1.0 pickled in a form that nothing has now.
_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "autograph.api.data.parts.Decomposition": _Obsolete,
    "autograph.api.function._converted": object,
    "runtime.cells.Locks": _Obsolete,
    "runtime.executable.Executable": _Obsolete,
    "runtime.executable._interpret": _Obsolete,
    "tracing.function.polymorphic.Function": _function,
    "tracing.staging.failures.Failure": _Raise,
    "tracing.staging.forms.Array": _Obsolete,
    "tracing.staging.forms.Structure": _Obsolete,
    "tracing.staging.packing.Realiser": _Obsolete,
    "tracing.staging.structures.Layout": _Obsolete,
    "tracing.weak._overflow": _Overflow(),
}


class Unpickler(pickle.Unpickler):
    """A `pickle.Unpickler` that also opens the pickles of release 0.1.0: `tf.Unpickler(file).load()`.

    Later pickles name nothing private, so `pickle.load` opens them. Like it, this runs whatever code the file asks for.
    """

    def find_class(self, module_name: str, name: str, /) -> Any:
        """The class or function that a pickle names."""
        return self.find_moved(module_name, name) or super().find_class(module_name, name)

    @classmethod
    def find_moved(cls, module_name: str, name: str) -> Any:
        """What a name of release 0.1.0 has become, or None for any other name. It is for other unpicklers to call."""
        outermost, *attributes = name.split(".")
        path = f"{module_name}.{outermost}"
        if outermost in _SAVED_NAMES.get(module_name, "").split():
            found = cls.find_saved(outermost)
        elif path in _PUBLIC_NAMES:
            found = _resolve(_PUBLIC_NAMES[path])
        else:
            namespaces = map(_resolve, _NAMESPACES.get(module_name, "").split())
            listed = (getattr(each, outermost) for each in namespaces if outermost in each.__all__)
            found = _REPLACEMENTS.get(path) or next(listed, None)
        return found and functools.reduce(getattr, attributes, found)

    @classmethod
    def find_saved(cls, saved_name: str) -> Any:
        """A private class, by a name that no release changes. Pickles call this."""
        unloaded = iter(_LOADED_ON_DEMAND)
        while saved_name not in BY_SAVED_NAME:
            if (module_name := next(unloaded, None)) is None:
                raise pickle.UnpicklingError(f"The pickle holds a {saved_name!r}, which needs a later autograph.")
            importlib.import_module(module_name)
        return BY_SAVED_NAME[saved_name]

    @classmethod
    def restore(cls, saved_name: str, *arguments: Any) -> Any:
        """An object of a private class, before its attributes are set. Pickles call this."""
        definition: Any = cls.find_saved(saved_name)
        skips_init = isinstance(definition, type) and not issubclass(definition, (BaseException, enum.Enum))
        return definition.__new__(definition, *arguments) if skips_init else definition(*arguments)


def _resolve(path: str) -> Any:
    return functools.reduce(getattr, path.split(".")[1:], importlib.import_module("autograph"))
