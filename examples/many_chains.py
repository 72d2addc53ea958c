"""Sample a correlated Student's t distribution with 2,000 chains of Hamiltonian Monte Carlo.

`chain` is written for one chain, with its own random numbers, gradients and decisions, and `vmap` runs them all: the
products with the precision matrix become one matrix product. The chains' last points are independent samples, which are
tested against SciPy's distributions.
"""

import time

import numpy as np
from scipy import linalg, stats

import autograph as tf

SIZE, FREEDOM, CHAINS = 32, 10, 2000
SCALE = linalg.toeplitz(0.6 ** np.arange(SIZE))
PRECISION = tf.constant(np.linalg.inv(SCALE))


def log_density(position):
    distance = tf.reduce_sum(position * tf.linalg.matvec(PRECISION, position))
    return -(FREEDOM + SIZE) / 2 * tf.math.log1p(distance / FREEDOM)


def chain(position, step, length):
    """The last point of one chain, and the share of its proposals that it accepted."""
    accepted = 0
    for _ in tf.range(length):
        proposal, momentum = position, tf.random.normal([SIZE], dtype=tf.float64)
        energy = tf.reduce_sum(momentum**2) / 2 - log_density(position)
        for _ in tf.range(10):
            proposal += step / 2 * momentum
            momentum += step * tf.grad(log_density)(proposal)
            proposal += step / 2 * momentum
        gain = energy - (tf.reduce_sum(momentum**2) / 2 - log_density(proposal))
        is_accepted = tf.math.log(tf.random.uniform([], dtype=tf.float64)) < gain
        position = tf.where(is_accepted, proposal, position)  # An `if` would make `vmap` a loop over the chains.
        if is_accepted:
            accepted += 1
    return position, accepted / length


def main():
    tf.random.set_seed(0)
    starts, steps = tf.constant(np.full((CHAINS, SIZE), 2.0)), tf.constant(np.linspace(0.15, 0.3, CHAINS))
    began = time.perf_counter()
    points, accepted = (x.numpy() for x in tf.vmap(chain, in_axes=(0, 0, None))(starts, steps, tf.constant(200)))
    print(f"Ran {CHAINS:,} chains of 200 steps in {time.perf_counter() - began:.1f} s, compiling included.")
    print(f"They accepted {accepted.mean():.0%} of the proposals.")

    np.testing.assert_allclose(
        np.ptp(tf.vmap(log_density)(points) - stats.multivariate_t(shape=SCALE, df=FREEDOM).logpdf(points)),
        0,
        atol=1e-9,
    )
    distances = np.sum(points * np.linalg.solve(SCALE, points.T).T, axis=1) / SIZE
    tests = {
        "one coordinate": stats.kstest(points[:, 0], stats.t(FREEDOM).cdf),
        "the sum of all": stats.kstest(points.sum(1), stats.t(FREEDOM, scale=np.sqrt(SCALE.sum())).cdf),
        "the distance from the centre": stats.kstest(distances, stats.f(SIZE, FREEDOM).cdf),
    }
    for name, test in tests.items():
        print(f"Kolmogorov-Smirnov test of {name}: p = {test.pvalue:.2f}")
        assert test.pvalue > 0.001


if __name__ == "__main__":
    main()
