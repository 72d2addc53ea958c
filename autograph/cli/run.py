"""Call a saved model's signature, and print its outputs as JSON.

Each input is NAME=VALUE, where the value is a .npy file, a JSON file, - for JSON on standard input, or JSON itself.
The name may be left out if there is one input, or if the value is a JSON object of inputs by name:

  autograph run model x=batch.npy steps=10
  autograph run model '{"x": [[1.0, 2.0]], "steps": 10}'
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from autograph.runtime.graph import Type
from autograph.serving import tensors


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("folder", metavar="DIR", help="the folder that holds saved_model.pb")
    parser.add_argument("inputs", metavar="[NAME=]VALUE", nargs="*", default=[], help="an input")
    parser.add_argument("--signature", metavar="NAME", help="the signature to call (default: serving_default)")
    parser.add_argument("--output", metavar="FILE.npz", type=Path, help="write the outputs here, and print nothing")


def run(arguments: argparse.Namespace) -> None:
    """Read the inputs, make the call, and write the outputs."""
    from autograph.serving import signatures

    signature = signatures.choose(signatures.load(arguments.folder), arguments.signature)
    given: dict[str, Any] = {}
    for word in arguments.inputs:
        name, equals, source = word.partition("=")
        if equals and not (word.startswith(("{", "[", '"')) or os.path.exists(word)):
            values = {name: _read(source)}
        else:
            values = value if tensors.is_named(value := _read(word)) else {signature.only_input(): value}
        for name in values.keys() & given.keys():
            raise ValueError(f"Input {tensors.brief(name)} is given twice.")
        given |= values
    signature.require_names(given, "The command")
    results = signature({name: _array(name, value, signature.inputs[name]) for name, value in given.items()})
    if arguments.output is None:
        print(json.dumps({name: tensors.encode(name, array) for name, array in results.items()}))
    else:
        _write(arguments.output, results)


def _read(source: str) -> Any:
    """Read an input: an array from a file, or the value of some JSON."""
    try:
        if source == "-":
            return tensors.parse(sys.stdin.buffer.read())
        if source.lower().endswith(".npy"):
            # Mapping it checks the header against the file's size before any memory is taken, and admits no pickle.
            return np.array(np.lib.format.open_memmap(source, "r"))
        is_file = source.lower().endswith(".json") or os.path.exists(source)
        return tensors.parse(Path(source).read_bytes() if is_file else source)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot read {source:.200}: {getattr(error, 'strerror', None) or error}") from None


def _array(name: str, value: Any, wanted: Type) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        return tensors.decode(name, value, wanted)
    if value.dtype.kind == "S" and wanted.dtype.dtype.hasobject:
        value = value.astype(object)
    elif value.dtype.kind not in "biufU" and value.dtype != wanted.dtype.dtype:
        raise ValueError(f"Input {tensors.brief(name)} is {wanted.dtype.name}, and its file holds {value.dtype}.")
    elif value.dtype != wanted.dtype.dtype:  # By the rules for JSON: it may be rounded, but not truncated or wrapped.
        value = tensors.elements(name, value.ravel().tolist(), wanted.dtype).reshape(value.shape)
    return tensors.fitted(name, np.asarray(value, order="C"), wanted)


def _write(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write an .npz file. `np.savez` would take an output called `file` for its own argument, and pickle strings."""
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array.astype(bytes) if array.dtype.hasobject else array)
