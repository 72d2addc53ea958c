"""Find a rod's conductivity and its loss of heat, by the gradient of a simulation that is plain NumPy.

`simulate` knows nothing of gradients: it steps one array in place. The gradient is checked against finite differences
of the undecorated function, and the fit against the values that made the readings.
"""

import numpy as np
from scipy.optimize import approx_fprime, minimize

import autograph

POSITIONS = np.linspace(0, 1, 101)
SENSORS = np.array([10, 30, 50, 80])
TRUTH, GUESS = np.array([0.27, 0.4]), np.array([0.1, 1.0])


def simulate(conductivity, loss, periods=20, steps=50):
    """What the sensors read as a hot spot spreads and radiates."""
    heat = np.exp(-200 * (POSITIONS - 0.35) ** 2)
    readings = np.empty((periods, len(SENSORS)))
    for period in range(periods):
        for _ in range(steps):
            heat[1:-1] += conductivity * (heat[2:] - 2 * heat[1:-1] + heat[:-2]) - 0.01 * loss * heat[1:-1] ** 2
            heat[0], heat[-1] = heat[1], heat[-2]
        readings[period] = heat[SENSORS]
    return readings


def misfit(parameters, measured):
    return np.sum((simulate(parameters[0], parameters[1]) - measured) ** 2)


def main():
    exact = simulate(*TRUTH)
    measured = exact + np.random.default_rng(0).normal(0, 1e-3, exact.shape)

    with_gradient = autograph.value_and_grad(misfit)
    np.testing.assert_allclose(with_gradient(GUESS, measured)[1], approx_fprime(GUESS, misfit, 1e-8, measured), 1e-4)

    fit = minimize(with_gradient, GUESS, args=(measured,), jac=True, bounds=[(0, 0.45), (0, 2)])
    print(f"The true values are  {TRUTH}")
    print(f"The fitted ones are  {fit.x.round(4)}, after {fit.nfev} simulations")
    np.testing.assert_allclose(fit.x, TRUTH, rtol=0.02)


if __name__ == "__main__":
    main()
