"""Tensors as JSON, in TensorFlow Serving's format. Nothing is guessed: a value that does not fit is refused."""

from __future__ import annotations

import base64
import collections
import contextlib
import itertools
import json
from typing import Any

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.graph import Type

DEEPEST = shapes.MAX_RANK


class RequestError(ValueError):
    """An error that is the client's fault."""


def parse(text: str | bytes) -> Any:
    """A JSON document, in which NaN and Infinity may stand bare."""
    try:
        return json.loads(text, object_pairs_hook=_unambiguous)
    except RecursionError:
        raise RequestError(f"The JSON is nested too deeply. A tensor may have {DEEPEST} levels of lists.") from None
    except RequestError:
        raise
    except ValueError as error:
        raise RequestError(f"This is not JSON: {str(error).partition(';')[0]}.") from None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise RequestError(f"The key {brief(key)} appears twice in one object.")
    return members


def brief(value: Any) -> str:
    """A few words for a value from a request, whatever its size."""
    if isinstance(value, (list, dict)):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value[:60] if isinstance(value, str) else value)
    return text if len(text) < 60 else f"{text[:56]}..."


def is_named(value: Any) -> bool:
    """Whether a value is an object of tensors by name, and not a binary string."""
    return type(value) is dict and value.keys() != {"b64"}


def decode(name: str, value: Any, wanted: Type) -> np.ndarray:
    """The array for an input, from nested lists."""
    items, shape = [value], list[int]()
    while list in (kinds := set(map(type, items))):
        if kinds != {list} or len(set(map(len, items))) > 1:
            raise RequestError(f"Input {brief(name)} is ragged: its lists differ in length along axis {len(shape)}.")
        if len(shape) == DEEPEST:
            raise RequestError(f"Input {brief(name)} is nested too deeply. It may have {DEEPEST} levels of lists.")
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))
    if not items:  # JSON cannot express the sizes after a zero.
        shape += [size or 0 for size in (wanted.shape or ())[len(shape) :]]
    return fitted(name, elements(name, items, wanted.dtype).reshape(shape), wanted)


def fitted(name: str, array: np.ndarray, wanted: Type) -> np.ndarray:
    """The array, if its shape is one that the input takes."""
    if not shapes.covers(wanted.shape, array.shape):
        raise RequestError(f"Input {brief(name)} must be {wanted}, but has the shape {list(array.shape)}.")
    return array


def elements(name: str, items: list[Any], dtype: dtypes.DType) -> np.ndarray:
    """A vector of Python's scalars, each of which the dtype must be able to hold."""
    with contextlib.suppress(ValueError, TypeError, ArithmeticError):
        return _converted(items, dtype)
    while len(items) > 1:  # Halving finds the first culprit at the speed of NumPy.
        middle = len(items) // 2
        try:
            _converted(items[:middle], dtype)
            items = items[middle:]
        except (ValueError, TypeError, ArithmeticError):
            items = items[:middle]
    raise RequestError(f"Input {brief(name)} is {dtype.name}, which cannot hold {brief(items[0])}.")


def _converted(items: list[Any], dtype: dtypes.DType) -> np.ndarray:
    if dtype is dtypes.string:
        return np.array([_binary(item) for item in items], object)
    if dtype.is_integer and float in set(map(type, items)):  # Many clients write 3 as 3.0.
        items = [
            int(item) if type(item) is float and item.is_integer() and abs(item) < 2**53 else item for item in items
        ]
    if not set(map(type, items)) <= ({bool} if dtype.is_bool else {int} if dtype.is_integer else {int, float}):
        raise TypeError
    with np.errstate(over="raise"):
        return np.array(items, dtype.dtype)


def _binary(item: Any) -> bytes:
    if type(item) is str:
        return item.encode()
    if type(item) is not dict or is_named(item):
        raise TypeError
    return base64.b64decode(item["b64"], validate=True)


def encode(name: str, array: np.ndarray) -> Any:
    """An output as nested lists. Strings are base64 if the name ends in `_bytes`, or if they are not UTF-8."""
    if array.dtype.kind == "c":
        raise RequestError(f"Output {brief(name)} is {array.dtype}, which JSON cannot hold.")
    if not array.dtype.hasobject:
        return array.tolist()

    def encoded(item: bytes) -> Any:
        with contextlib.suppress(UnicodeDecodeError):
            if not name.endswith("_bytes"):
                return item.decode()
        return {"b64": base64.b64encode(item).decode()}

    return np.array([encoded(item) for item in array.flat], object).reshape(array.shape).tolist()
