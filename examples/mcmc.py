"""Sample the posterior of a logistic regression by Hamiltonian Monte Carlo, tuning the step while it warms up.

The whole chain is one call, with its random numbers, gradients and decisions. Its means and spreads are checked against
quadrature on a grid. A plot goes to build/mcmc.png.
"""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import autograph as tf

DOSES = np.linspace(0, 3, 30)
RESPONDED = (np.random.default_rng(0).random(30) < 1 / (1 + np.exp(2.5 - 2 * DOSES))).astype(float)
PRIOR_SPREAD = 5.0


def log_density(weights):
    logits = weights[0] + weights[1] * DOSES
    return tf.reduce_sum(RESPONDED * logits - tf.nn.softplus(logits)) - tf.reduce_sum((weights / PRIOR_SPREAD) ** 2) / 2


def force(position):
    with tf.GradientTape() as tape:
        tape.watch(position)
        density = log_density(position)
    return tape.gradient(density, position)


def propose(start, step):
    """Follow a trajectory of random length. Gives its end, and the probability with which to accept that."""
    position, momentum = start, tf.random.normal([2], dtype=tf.float64)
    energy = tf.reduce_sum(momentum**2) / 2 - log_density(position)
    for _ in tf.range(tf.random.uniform([], 4, 16, tf.int32)):
        position += step / 2 * momentum
        momentum += step * force(position)
        position += step / 2 * momentum
    gain = energy - (tf.reduce_sum(momentum**2) / 2 - log_density(position))
    return position, tf.exp(tf.minimum(gain, 0.0))


@tf.function
def sample(position, warmup, count):
    step, samples = 0.1, []
    for iteration in tf.range(warmup + count):
        proposal, chance = propose(position, step)
        if tf.random.uniform([], dtype=tf.float64) < chance:
            position = proposal
        if iteration < warmup:
            step *= tf.exp(0.05 * (chance - 0.8))
        else:
            samples.append(position)
    return tf.stack(samples)


def posterior_on_a_grid():
    grid = np.stack(np.meshgrid(np.linspace(-14, 4, 200), np.linspace(-2, 12, 200)), axis=-1)
    logits = grid[..., :1] + grid[..., 1:] * DOSES
    density = np.exp((RESPONDED * logits - np.logaddexp(0, logits)).sum(-1) - ((grid / PRIOR_SPREAD) ** 2).sum(-1) / 2)
    return grid, density / density.sum()


def plot(samples, grid, mass):
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*samples[::20].T, ".", markersize=2, alpha=0.4)
    axes.contour(grid[..., 0], grid[..., 1], mass / mass.max(), [0.01, 0.1, 0.5], colors="black", linewidths=0.8)
    axes.set(xlabel="intercept", ylabel="slope", title="Samples, and contours of the exact posterior")
    axes.set(xlim=np.percentile(samples[:, 0], [0, 100]), ylim=np.percentile(samples[:, 1], [0, 100]))
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/mcmc.png", dpi=120)


def main():
    tf.random.set_seed(0)
    start = time.perf_counter()
    samples = sample(np.zeros(2), tf.constant(1000), tf.constant(100_000)).numpy()
    print(f"Drew {len(samples):,} samples in {time.perf_counter() - start:.1f} s, compiling included.")

    grid, mass = posterior_on_a_grid()
    mean = np.tensordot(mass, grid)
    spread = np.sqrt(np.tensordot(mass, (grid - mean) ** 2))
    print(f"Sampled:     mean {samples.mean(0).round(3)}, spread {samples.std(0).round(3)}")
    print(f"Quadrature:  mean {mean.round(3)}, spread {spread.round(3)}")
    np.testing.assert_allclose([samples.mean(0), samples.std(0)], [mean, spread], rtol=0.03)
    plot(samples, grid, mass)


if __name__ == "__main__":
    main()
