"""Find three reaction rates from measured concentrations, through a stiff solver that is plain NumPy.

The solver's Newton steps use `jacobian`, and it answers a singular matrix with a shorter step. `jacobian` then gives
`least_squares` the sensitivities of the whole solve, in forward mode. SciPy's own stiff solver checks both.
"""

import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import autograph

START, TIMES = np.array([1.0, 0.0, 0.0]), 4.0 * np.arange(1, 21)
SCALES = np.array([1.0, 1e-3, 1.0])  # The middle species is always scarce.
TRUTH, GUESS = np.array([0.04, 3.0, 3e4]), np.array([0.25, 0.5, 1e4])


def kinetics(y, rates):
    """A -> B, A + B -> 2B, and the far quicker 2B -> B + C."""
    made, used = rates[0] * y[0] + rates[1] * y[0] * y[1], rates[2] * y[1] ** 2
    return np.array([-made, made - used, used])


def backward_euler(y, step, rates):
    """Solve `z = y + step * kinetics(z)` by Newton's method. It gives NaN if that does not converge."""
    z = y.copy()
    for _ in range(8):
        matrix = np.eye(3) - step * autograph.jacobian(kinetics)(z, rates)
        change = np.linalg.solve(matrix, y + step * kinetics(z, rates) - z)
        z = z + change
        if np.abs(change / SCALES).max() < 1e-10:
            return z
    return z * np.nan


@autograph.jit
def solve(rates):
    """The concentrations at TIMES, and the number of singular matrices on the way."""
    path, y = np.empty((len(TIMES), 3)), START.copy()
    now, step, singular = 0.0, TIMES[0], 0
    for index in range(len(TIMES)):
        while now < TIMES[index]:
            step = min(step, TIMES[index] - now)
            try:
                whole = backward_euler(y, step, rates)
                halves = backward_euler(backward_euler(y, step / 2, rates), step / 2, rates)
            except np.linalg.LinAlgError:
                step, singular = step / 2, singular + 1
                continue
            error = np.abs((halves - whole) / SCALES).max()
            if error < 1e-6:
                y, now = 2 * halves - whole, now + step  # Richardson's extrapolation makes it of second order.
                step = 2 * step if error < 2e-7 else step
            else:
                step = step / 2
        path[index] = y
    return path, singular


def solve_with_scipy(rates):
    return solve_ivp(lambda _, y: kinetics(y, rates), (0, TIMES[-1]), START, "LSODA", TIMES, rtol=1e-10, atol=1e-13).y.T


def residuals(rates, measured):
    return ((solve(rates)[0] - measured) / SCALES).ravel()


def residuals_with_scipy(rates, measured):
    return ((solve_with_scipy(rates) - measured) / SCALES).ravel()


def main():
    path, singular = solve(GUESS)
    np.testing.assert_allclose(path / SCALES, solve_with_scipy(GUESS) / SCALES, atol=1e-5)
    print(f"Singular matrices in the first solve: {singular}")
    assert singular > 0

    measured = solve_with_scipy(TRUTH) + np.random.default_rng(0).normal(0, 1e-4, path.shape) * SCALES
    sensitivities = autograph.jacobian(residuals)
    columns = [solve_with_scipy(GUESS + move) - solve_with_scipy(GUESS - move) for move in np.diag(1e-3 * GUESS)]
    numeric = np.stack([(column / SCALES).ravel() / 2e-3 for column in columns], axis=1)
    np.testing.assert_allclose(sensitivities(GUESS, measured) * GUESS, numeric, atol=1e-4)

    options = {"args": (measured,), "bounds": (0, np.inf), "x_scale": GUESS}
    began = time.perf_counter()
    fit = least_squares(residuals, GUESS, sensitivities, **options)
    between = time.perf_counter()
    reference = least_squares(residuals_with_scipy, GUESS, diff_step=1e-5, **options)
    with np.printoptions(precision=4, suppress=True):
        print(f"The true rates are   {TRUTH}")
        print(f"The fitted ones are  {fit.x}, in {between - began:.2f} s")
        print(f"SciPy alone finds    {reference.x}, in {time.perf_counter() - between:.2f} s")
    np.testing.assert_allclose(fit.x, reference.x, rtol=2e-3)
    np.testing.assert_allclose(fit.x, TRUTH, rtol=0.05)


if __name__ == "__main__":
    main()
