"""The bodies of TensorFlow Serving's predict and metadata calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from autograph.runtime.graph import Type
from autograph.serving import tensors
from autograph.serving.signatures import Signature, choose
from autograph.serving.tensors import RequestError, brief, is_named

_TYPE_NAMES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


def predict(signatures: Mapping[str, Signature], body: bytes) -> dict[str, Any]:
    """The answer to a request, in rows if it has `instances` and in columns if it has `inputs`."""
    request = tensors.parse(body)
    if type(request) is not dict or ("instances" in request) == ("inputs" in request):
        raise RequestError('The request must be an object with either "instances" or "inputs".')
    signature = choose(signatures, request.get("signature_name"))
    if "instances" in request:
        return {"predictions": _rows(signature(signature.decode(_columns(signature, request["instances"]))))}
    given = request["inputs"]
    results = signature(signature.decode(given if is_named(given) else {signature.only_input(): given}))
    outputs = {name: tensors.encode(name, array) for name, array in results.items()}
    return {"outputs": outputs if len(outputs) != 1 else next(iter(outputs.values()))}


def _columns(signature: Signature, instances: Any) -> dict[str, Any]:
    if type(instances) is not list or not instances:
        raise RequestError('"instances" must be a list of one instance or more.')
    for name, wanted in signature.inputs.items():
        if wanted.shape == ():
            raise RequestError(f'Input {brief(name)} is a scalar, and has no rows. Use "inputs", not "instances".')
    if not is_named(instances[0]):
        return {signature.only_input(): instances}
    for position, instance in enumerate(instances):
        signature.require_names(instance if is_named(instance) else (), f"Instance {position}")
    return {name: [instance[name] for instance in instances] for name in signature.inputs}


def _rows(results: Mapping[str, np.ndarray]) -> list[Any]:
    if len({array.shape[:1] for array in results.values()}) > 1 or not all(array.ndim for array in results.values()):
        found = ", ".join(f"{brief(name)} is {list(array.shape)}" for name, array in results.items())
        raise RequestError(f'The outputs do not share a first axis: {found}. Use "inputs", not "instances".')
    columns = [tensors.encode(name, array) for name, array in results.items()]
    return columns[0] if len(columns) == 1 else [dict(zip(results, row)) for row in zip(*columns)]


def metadata(name: str, version: int, signatures: Mapping[str, Signature]) -> dict[str, Any]:
    """The description of a model. As in protobuf's JSON, 64-bit integers are strings."""
    described = {
        key: {
            "inputs": {label: _tensor_info(label, each) for label, each in signature.inputs.items()},
            "outputs": {label: _tensor_info(label, each) for label, each in signature.outputs.items()},
            "method_name": "tensorflow/serving/predict",
        }
        for key, signature in signatures.items()
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": described}},
    }


def _tensor_info(label: str, described: Type) -> dict[str, Any]:
    dtype, shape = described
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in shape or ()]
    return {
        "dtype": f"DT_{_TYPE_NAMES.get(dtype.name, dtype.name.upper())}",
        "tensor_shape": {"dim": sizes, "unknown_rank": shape is None},
        "name": f"{label}:0",
    }
