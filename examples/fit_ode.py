"""Fit a predator-prey model to noisy counts, by gradients through an adaptive ODE solver.

The solver is a `while` loop that accepts or rejects each step, and the tape differentiates it as it stands. The fit is
checked against SciPy's, which has its own solver and takes finite differences. A plot goes to build/fit_ode.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import autograph as tf

START = np.array([3.0, 1.0])
TRUTH, GUESS = np.array([1.1, 0.6, 0.9, 0.3]), np.array([1.0, 0.4, 0.7, 0.4])


def slope(state, rates):
    prey, predators = state[0], state[1]
    return tf.stack([prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])])


def attempt(state, step, rates):
    """One step of the Bogacki-Shampine pair: the new state, and an estimate of its error."""
    k1 = slope(state, rates)
    k2 = slope(state + 0.5 * step * k1, rates)
    k3 = slope(state + 0.75 * step * k2, rates)
    proposal = state + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = step * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposal, rates)) / 72
    return proposal, tf.stop_gradient(tf.reduce_max(tf.abs(error)))  # How steps are chosen is no part of the model.


@tf.function
def solve(rates, times, tolerance=1e-7):
    state, now, step = tf.constant(START), 0.0, 0.1
    states = []
    for target in times:
        while now < target:
            taken = tf.minimum(step, target - now)
            proposal, error = attempt(state, taken, rates)
            if error <= tolerance:
                state, now = proposal, now + taken
            step = taken * tf.clip_by_value(0.9 * (tolerance / (error + 1e-30)) ** (1 / 3), 0.2, 5.0)
        states.append(state)
    return tf.stack(states)


@tf.function
def fit(rates, optimizer, times, counts):
    """Descend until the gradient vanishes. All of it is one call of machine code."""
    steps = 0
    while steps < 5000:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((solve(rates, times) - counts) ** 2)
        gradient = tape.gradient(loss, rates)
        if tf.norm(gradient) < 1e-6:
            break
        optimizer.apply_gradients([(gradient, rates)])
        steps += 1
    return steps


def solve_with_scipy(rates, times):
    def change(_, state):
        return state * [rates[0] - rates[1] * state[1], rates[3] * state[0] - rates[2]]

    return solve_ivp(change, (0, times[-1]), START, t_eval=times, rtol=1e-9, atol=1e-9).y.T


def plot(times, counts, rates):
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    fine = np.linspace(0, times[-1], 200)
    fitted, guessed = solve(rates, fine).numpy(), solve(GUESS, fine).numpy()
    for species, name in enumerate(["prey", "predators"]):
        axes.plot(times, counts[:, species], "o", color=f"C{species}", markersize=4, label=f"{name}, counted")
        axes.plot(fine, fitted[:, species], color=f"C{species}", label="fitted")
        axes.plot(fine, guessed[:, species], ":", color=f"C{species}", label="first guess")
    axes.set(xlabel="time", ylabel="population")
    figure.legend(loc="outside right upper", frameon=False)
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/fit_ode.png", dpi=120)


def main():
    times = np.linspace(0.25, 10, 40)
    counts = solve_with_scipy(TRUTH, times) + np.random.default_rng(0).normal(0, 0.1, (len(times), 2))

    rates = tf.Variable(GUESS)
    steps = fit(rates, tf.optimizers.Adam(0.02), times, counts)
    expected = least_squares(lambda rates: (solve_with_scipy(rates, times) - counts).ravel(), GUESS, diff_step=1e-5).x

    print(f"The true rates are   {TRUTH}")
    print(f"The fitted ones are  {rates.numpy().round(4)}, after {int(steps)} steps")
    print(f"SciPy's are          {expected.round(4)}")
    np.testing.assert_allclose(rates.numpy(), expected, rtol=1e-3)
    plot(times, counts, rates.numpy())


if __name__ == "__main__":
    main()
