"""Fit the approximations that the vector maths uses, and print the module that holds them. Needs mpmath.

    python tools/fit_coefficients.py | ruff format - > runtime/cpu/library/coefficients.py

Each fit is a weighted least-squares one on Chebyshev points, repeated with more weight where the error is largest
(Lawson's iteration), which tends to the minimax fit. A quotient is made linear by multiplying through by the last
denominator. Coefficients are then rounded one at a time, and the rest fitted again to make up for each rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 70
POINTS, ROUNDS = 120, 40


class Problem(NamedTuple):
    """Find `P(x) / Q(x)` near `target(x)`, with Q(0) = 1. An error in it, times `weight(x)`, is one in the result."""

    formula: str
    target: Callable
    weight: Callable
    low: float
    high: float
    terms: dict[int, tuple[int, int]]  # For each width of float, the free coefficients of P and of Q.
    starts_at_one: bool = False


def of_root(function: Callable) -> Callable:
    """Return `function` as a function of its argument's square."""
    return lambda square: function(mp.sqrt(square))


def atanh_rest(s: mp.mpf) -> mp.mpf:
    """Return what multiplies s^3 in the series for 2 atanh(s)."""
    return (2 * mp.atanh(s) - 2 * s) / s**3


LOG_RANGE = 0, 0.1716**2
QUARTER_TURN = 0, 0.8**2  # A little past pi/4: the multiple of pi/2 is chosen with rounding error.
PROBLEMS = {
    "EXP": Problem(
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        -0.3466,
        0.3466,
        {32: (5, 0), 64: (11, 0)},
    ),
    "LOG": Problem(
        "2 atanh(s) = 2 s + s^3 P(s^2)", of_root(atanh_rest), lambda z: z / 2, *LOG_RANGE, {32: (3, 0), 64: (7, 0)}
    ),
    "POWER_LOG": Problem(
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: (atanh_rest(mp.sqrt(z)) - mp.mpf(2) / 3) / z,
        lambda z: z * z / 2,
        *LOG_RANGE,
        {32: (3, 0), 64: (8, 0)},
    ),
    "SIN": Problem(
        "sin(r) = r + r^3 P(r^2)",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        *QUARTER_TURN,
        {32: (3, 0), 64: (6, 0)},
    ),
    "COS": Problem(
        "cos(r) = 1 + r^2 P(r^2)",
        of_root(lambda r: (mp.cos(r) - 1) / r**2),
        of_root(lambda r: r**2 / mp.cos(r)),
        *QUARTER_TURN,
        {32: (4, 0), 64: (7, 0)},
    ),
    "ATAN": Problem(
        "atan(t) = t + t^3 P(t^2) up to 1/2",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)),
        0,
        0.25,
        {32: (5, 0), 64: (12, 0)},
    ),
    "TANH": Problem(
        "tanh(x) = x P(x^2) / Q(x^2) up to 8.7",
        of_root(lambda x: mp.tanh(x) / x),
        of_root(lambda x: x / mp.tanh(x)),
        0,
        8.7**2,
        {32: (4, 4)},
        starts_at_one=True,
    ),
    "ERF": Problem(
        "erf(x) = x P(x^2) / Q(x^2) up to 3.9",
        of_root(lambda x: mp.erf(x) / x),
        of_root(lambda x: x / mp.erf(x)),
        0,
        3.9**2,
        {32: (6, 5)},
    ),
    "ERF_NEAR": Problem(
        "erf(x) = x + x P(x^2) up to 1",
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
        0,
        1,
        {64: (12, 0)},
    ),
    "ERF_FAR": Problem(
        "erf(x) = 1 - exp(-x^2) P(x) / Q(x) from 1 to 6",
        lambda x: mp.erfc(x) * mp.exp(x * x),
        lambda x: mp.exp(-x * x),
        1,
        6,
        {64: (6, 6)},
    ),
}


def fit(problem: Problem, bits: int) -> tuple[list[float], list[float], float]:
    """Return P, Q and the largest relative error of the result."""
    above, below = problem.terms[bits]
    fixed = [1] * problem.starts_at_one
    middle, radius = mp.mpf(problem.high + problem.low) / 2, mp.mpf(problem.high - problem.low) / 2
    xs = [middle + radius * mp.cospi((index + 0.5) / POINTS) for index in range(POINTS)]
    ys, weights = [problem.target(x) for x in xs], [abs(problem.weight(x)) for x in xs]
    columns = [[x ** (len(fixed) + power) for x in xs] for power in range(above)]
    columns += [[-y * x ** (1 + power) for x, y in zip(xs, ys)] for power in range(below)]
    emphasis, denominators = [mp.mpf(1)] * POINTS, [mp.mpf(1)] * POINTS

    def solve(settled: list) -> list:
        scales = [share * (weight / q) ** 2 for share, weight, q in zip(emphasis, weights, denominators)]
        rest = [y - len(fixed) - mp.fdot(settled, row) for y, *row in zip(ys, *columns)]
        free = columns[len(settled) :]
        scaled = [[scale * entry for scale, entry in zip(scales, column)] for column in free]
        normal = mp.matrix([[mp.fdot(row, column) for column in free] for row in scaled])
        return settled + list(mp.lu_solve(normal, [mp.fdot(row, rest) for row in scaled]))

    def evaluate(coefficients: list) -> list:
        return [sum(each * x**power for power, each in enumerate(coefficients)) for x in xs]

    def errors_of(solution: list) -> list:
        quotients = [p / q for p, q in zip(evaluate(fixed + solution[:above]), evaluate([1, *solution[above:]]))]
        return [abs(quotient - y) * weight for quotient, y, weight in zip(quotients, ys, weights)]

    for round_number in range(ROUNDS):
        solution = solve([])
        denominators = evaluate([1, *solution[above:]])
        if round_number > 3:
            emphasis = [share * error for share, error in zip(emphasis, errors_of(solution))]
            emphasis = [share / max(emphasis) for share in emphasis]
    settled: list = []
    for index in range(above + below):
        coefficient = solve(settled)[index]
        with mp.workprec(24 if bits == 32 else 53):
            settled.append(+coefficient)
    rounded = [float(f"{float(each):.9g}") if bits == 32 else float(each) for each in settled]
    return [1.0] * len(fixed) + rounded[:above], [1.0, *rounded[above:]], float(max(errors_of(settled)))


def main() -> None:
    """Print the module."""
    print('"""Coefficients for the vector maths, lowest power first. `tools/fit_coefficients.py` writes this file."""')
    for name, problem in PROBLEMS.items():
        fits = {bits: fit(problem, bits) for bits in problem.terms}
        print(f"\n# {problem.formula}, to {' and '.join(f'{error:.1e}' for *_, error in fits.values())}.")
        print(name, "=", {bits: (*p,) if len(q) == 1 else ((*p,), (*q,)) for bits, (p, q, _) in fits.items()})


if __name__ == "__main__":
    main()
