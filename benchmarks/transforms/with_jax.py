"""The workloads in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)


def prepare(function, args):
    compiled, args = jax.jit(function), [jnp.asarray(arg) for arg in args]
    return lambda: compiled(*args).block_until_ready()


fetch = np.asarray


def sensitivities(rates, start):
    def final(p):
        return lax.fori_loop(
            0, 200, lambda _, y: y + 0.01 * (p[0] * jnp.roll(y, 1) - p[1] * y * y + p[2] * jnp.sin(y)), start
        )

    return jax.jacfwd(final)(rates)


def curvature(weights, rows):
    return jax.hessian(lambda w: jax.nn.softplus(rows @ w).sum())(weights)


def mapped_layer(weights, rows):
    return jax.vmap(lambda row: jnp.tanh(weights @ row))(rows)


def mapped_roots(squares):
    return jax.vmap(lambda a: lax.while_loop(lambda x: abs(x * x - a) > 1e-9, lambda x: (x + a / x) / 2, a))(squares)


def small_svds(matrices):
    return jax.vmap(lambda matrix: jnp.linalg.svd(matrix, compute_uv=False))(matrices)


def process_grad(length, xs):
    def loss(length):
        lower = jnp.linalg.cholesky(jnp.exp(-((xs[:, None] - xs) ** 2) / length) + jnp.eye(800))
        return (jax.scipy.linalg.solve_triangular(lower, xs, lower=True) ** 2).sum() + jnp.log(jnp.diag(lower)).sum()

    return jax.grad(loss)(length)


def spectral(u, damping):
    return lax.fori_loop(0, 100, lambda _, u: jnp.fft.irfft2(damping * jnp.fft.rfft2(u + 0.01 * (u - u * u * u))), u)


def rollout(rate, start):
    def step(u, k):
        around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)
        return u + k * (around - 4 * u) + 0.001 * jnp.tanh(u) * (1 - u * u)

    block = jax.checkpoint(lambda u, k: lax.fori_loop(0, 40, lambda _, u: step(u, k), u))
    return jax.grad(lambda k: (lax.fori_loop(0, 10, lambda _, u: block(u, k), start) ** 2).sum())(rate)


def clipped_grads(first, second, xs, ys):
    def loss(first, x, y):
        return ((jnp.tanh(x @ first) @ second - y) ** 2).sum()

    each = jax.vmap(jax.grad(loss), (None, 0, 0))(first, xs, ys)
    return (each / jnp.maximum(jnp.sqrt((each * each).sum((1, 2), keepdims=True)), 1.0)).sum(0)


def chains(positions, momenta, rows):
    force = jax.grad(lambda q: -jax.nn.softplus(rows @ q).sum() - (q * q).sum() / 2)

    def step(_, state):
        p = state[1] + 0.01 * force(state[0])
        return state[0] + 0.01 * p, p

    return jax.vmap(lambda q, p: lax.fori_loop(0, 20, step, (q, p))[0])(positions, momenta)


def pinn(first, middle, last, points):
    def loss(middle):
        def field(x):
            return jnp.tanh(jnp.tanh(x @ first) @ middle) @ last

        laplacians = jax.vmap(lambda x: jnp.trace(jax.hessian(field)(x)))(points)
        return ((laplacians - jnp.sin(points[:, 0])) ** 2).mean()

    return jax.grad(loss)(middle)


def kalman(transition, observations):
    def surprise(a):
        def step(state, y):
            mean, covariance = a @ state[0], a @ state[1] @ a.T + 0.1 * jnp.eye(4)
            error, spread = y - mean[:2], covariance[:2, :2] + jnp.eye(2)
            gain = jnp.linalg.solve(spread, covariance[:2]).T
            cost = error @ jnp.linalg.solve(spread, error) + jnp.log(jnp.linalg.det(spread))
            return (mean + gain @ error, covariance - gain @ covariance[:2]), cost

        return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), observations)[1].sum()

    return jax.grad(surprise)(transition)


def implicit_heat(conductivity, start):
    def loss(k):
        def step(_, u):
            below, above = (-k).at[0].set(0), (-k).at[-1].set(0)
            return lax.linalg.tridiagonal_solve(below, 1 + 2 * k, above, (u + 0.01 * jnp.sin(u))[:, None])[:, 0]

        return (lax.fori_loop(0, 200, step, start) ** 2).sum()

    return jax.grad(loss)(conductivity)
