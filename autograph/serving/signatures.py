"""A saved model as its callers see it: signatures, which map arrays by name to arrays by name."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from autograph.export import functions, loading
from autograph.runtime.graph import Type
from autograph.serving import tensors
from autograph.serving.tensors import RequestError, brief
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.tensor import EagerTensor


class Signature:
    """One of a saved model's entry points, with its named inputs and outputs."""

    def __init__(self, function: ConcreteFunction) -> None:
        self._function = function
        positional, keywords = function.structured_input_signature
        specs = {**{spec.name: spec for spec in positional}, **keywords}
        self.inputs = {name: Type(spec.dtype, spec._shape) for name, spec in specs.items()}
        self.outputs = {name: Type(each.dtype, each._shape) for name, each in function.structured_outputs.items()}

    def compile(self) -> None:
        """Compile the function now, so that the first request need not wait."""
        functions.compile_now(self._function)

    def require_names(self, names: Collection[str], holder: str = "The request") -> None:
        """Refuse any names but exactly those of the inputs."""
        for name in names:
            if name not in self.inputs:
                raise RequestError(f"There is no input {brief(name)}. The inputs are: {_listed(self.inputs)}.")
        for name, wanted in self.inputs.items():
            if name not in names:
                raise RequestError(f"{holder} lacks the input {brief(name)}, which is {wanted}.")

    def only_input(self) -> str:
        """The input that a value with no name is for."""
        if len(self.inputs) != 1:
            raise RequestError(f"Each value needs the name of its input. The inputs are: {_listed(self.inputs)}.")
        return next(iter(self.inputs))

    def decode(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The arrays for JSON values by name."""
        self.require_names(values)
        return {name: tensors.decode(name, value, self.inputs[name]) for name, value in values.items()}

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run the model."""
        results = self._function(**{name: EagerTensor(array) for name, array in arrays.items()})
        return {name: np.asarray(result._array) for name, result in results.items()}


def load(folder: str | os.PathLike[str]) -> dict[str, Signature]:
    """The signatures of a saved model."""
    return {name: Signature(function) for name, function in getattr(loading.load(folder), "signatures", {}).items()}


def choose(signatures: Mapping[str, Signature], name: Any) -> Signature:
    """The signature that a caller names, or else the default one."""
    name = functions.DEFAULT_SIGNATURE if name in (None, "") else name
    if not isinstance(name, str) or name not in signatures:
        raise RequestError(f"There is no signature {brief(name)}. The signatures are: {_listed(signatures)}.")
    return signatures[name]


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(brief, names)) or "none"
