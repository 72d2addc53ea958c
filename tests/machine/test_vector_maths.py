"""The vector maths against higher precision. `AUTOGRAPH_MATHS_SAMPLES=10000000 pytest -s` prints the errors found."""

import math
import os
import re
from pathlib import Path

import numpy as np
import pytest

from autograph.runtime.cpu.library import maths
from autograph.runtime.cpu.llvm import compiler, target
from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import F32, F64, POINTER, VOID

SAMPLES = int(os.environ.get("AUTOGRAPH_MATHS_SAMPLES", 8000))
MANUAL = (Path(__file__).parents[2] / "docs" / "numerics.md").read_text()
STATED = {
    name: {"float32": float(single), "float64": float(double)}
    for name, single, double in re.findall(r"^\| `(\w+)` \| ([\d.]+) \| ([\d.]+) \|", MANUAL, re.MULTILINE)
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erf(x):
    """Sum a series of positive terms, which keeps the precision of `x`."""
    x = np.clip(x, -7, 7)
    term = total = x
    for odd in range(3, 330, 2):
        term = term * (2 * x * x / odd)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1)))


ORACLES = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "erf": erf, "pow": np.power, "rsqrt": lambda x: 1 / np.sqrt(x)}
ORACLES["atan2"] = np.arctan2


def special_values(dtype):
    limits = np.finfo(dtype)
    thresholds = np.log([limits.max, limits.tiny, limits.smallest_subnormal])
    around = [*thresholds, *np.nextafter(thresholds, 0), *np.nextafter(thresholds, 2 * thresholds)]
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, 2.0**24 - 1, limits.max, np.inf, np.nan, *around]
    return np.array(sizes + [-float(size) for size in sizes], dtype)


def arguments_for(name, dtype):
    random, special = np.random.default_rng(0), special_values(dtype)
    anything = np.frombuffer(random.bytes(SAMPLES * np.dtype(dtype).itemsize), dtype)
    reach = 1.06 * float(np.log(np.finfo(dtype).max))
    spread = [random.uniform(-limit, limit, SAMPLES) for limit in (1, 10, reach, 1.2 * reach)]
    near_one = 1 + random.uniform(-1, 1, SAMPLES) * 2.0 ** random.uniform(-30, 0, SAMPLES)
    quarter_turns = np.round(2.0 ** random.uniform(0, 42, SAMPLES)) * (np.pi / 2)
    x = np.concatenate([anything, *spread, near_one, quarter_turns]).astype(dtype)
    if name not in ("pow", "fmod", "atan2"):
        return [np.concatenate([special, x])]
    y = random.uniform(-reach, reach, len(x)) / np.log(np.abs(x))  # Spreads the results over the whole range.
    y[::3] = np.round(y[::3])
    if name == "fmod":  # Quotients that are nearly whole.
        y[1::3] = (x / np.round(2.0 ** random.uniform(0, 56, len(x))))[1::3]
    if name == "atan2":  # Points in every direction.
        y = x / np.tan(random.uniform(-np.pi, np.pi, len(x)))
    grids = np.meshgrid(special, special)
    return [np.concatenate([grid.ravel(), rest]).astype(dtype) for grid, rest in zip(grids, (x, y))]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", maths.INLINE)
def test_error_is_within_what_the_manual_states(name, dtype, elementwise, runnable_target):
    wider = np.float64 if dtype == "float32" else np.longdouble
    if np.finfo(wider).eps >= np.finfo(dtype).eps:
        pytest.skip("this platform has nothing wider than float64")
    arguments = arguments_for(name, dtype)
    exact = (ORACLES.get(name) or getattr(np, name))(*[argument.astype(wider) for argument in arguments])
    got, rounded = elementwise(maths.INLINE[name], *arguments, lanes=16), exact.astype(dtype)

    ordinary = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
    np.testing.assert_array_equal(np.signbit(got[ordinary]), np.signbit(rounded[ordinary]))
    assert (got[exact == 0] == 0).all()
    unit = np.spacing(np.nextafter(np.abs(rounded), np.zeros_like(rounded)))
    errors = np.where(ordinary, np.abs(got - exact) / unit, 0)
    print(name, dtype, f"{errors.max():.2f} ulp at", *[argument[errors.argmax()] for argument in arguments])
    assert errors.max() <= STATED[name][dtype]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", maths.INLINE)
def test_scalars_and_vectors_agree_to_the_bit(name, dtype, elementwise):
    arguments = [argument[::7] for argument in arguments_for(name, dtype)]
    scalars, vectors = (elementwise(maths.INLINE[name], *arguments, lanes=lanes) for lanes in (1, 5))
    np.testing.assert_array_equal(scalars, vectors)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_results_that_people_count_on_are_exact(dtype, elementwise):
    bases, exponents = (grid.ravel().astype(dtype) for grid in np.meshgrid(np.arange(-27, 28), np.arange(6)))
    exact = bases.astype(np.int64) ** exponents.astype(np.int64)
    np.testing.assert_array_equal(elementwise(maths.pow, bases, exponents, lanes=8), exact)
    twos = (2.0 ** np.arange(-60, 60)).astype(dtype)
    np.testing.assert_array_equal(elementwise(maths.rsqrt, twos * twos, lanes=40), 1 / twos)
    np.testing.assert_array_equal(elementwise(maths.log2, twos, lanes=8), np.arange(-60, 60))
    tens = np.array([f"1e{power}" for power in range(-37, 39)]).astype(dtype)
    np.testing.assert_array_equal(elementwise(maths.log10, tens, lanes=4), np.arange(-37, 39))
    for name, expected in {"exp": 1, "cos": 1, "sigmoid": 0.5}.items():
        assert elementwise(maths.INLINE[name], np.zeros(1, dtype)) == expected
    for name in ("tanh", "erf", "sigmoid"):
        values = elementwise(maths.INLINE[name], np.linspace(0, 50, 20_000, dtype=dtype), lanes=8)
        assert values.max() == values[-1] == 1


@pytest.mark.parametrize(("dtype", "lanes"), [("float16", 4), ("float32", 8), ("float64", 1)])
def test_the_other_functions_come_from_libm(dtype, lanes, elementwise):
    for name in sorted(maths.NAMES - maths.INLINE.keys()):
        x = (np.linspace(0.1, 0.9, 9) + (name == "acosh")).astype(dtype)
        got = elementwise(lambda value: maths.call(name, value), x, lanes=lanes)
        np.testing.assert_allclose(
            got, list(map(getattr(math, name.replace("tgamma", "gamma")), x)), rtol=100 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("name", ["avx2", "avx512", "aarch64"])
def test_inline_functions_call_nothing_on_their_hot_path(name, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_TARGET", name)
    module = Module()
    (data,) = module.function("subject", VOID, POINTER).parameters
    for element in (F32, F64):
        for function in maths.INLINE:
            x = data.load(element.with_lanes(target.current().lanes(element)))
            data.store(maths.call(function, *[x] * (2 if function in ("pow", "fmod", "atan2") else 1)))
    called = re.findall(r"\t(?:callq|bl)\t_?(\w+)", compiler.assembly(module))
    assert sorted(called) == ["cos", "cosf", "fmod", "fmodf", "sin", "sinf"]
