"""The last ten of `numpy_workloads`, as JAX's users would write them. Each gives its result and its new arguments."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

jax.config.update("jax_enable_x64", True)


@jax.jit
def smooth(u, steps):
    return None, {0: lax.fori_loop(0, steps, lambda _, u: u.at[1:-1].add(0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])), u)}


@jax.jit
def relax(grid, tolerance):
    def sweep(state):
        grid, sweeps, _ = state
        new = 0.25 * (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:])
        new = 0.5 * (new + grid[1:-1, 1:-1])
        return grid.at[1:-1, 1:-1].set(new), sweeps + 1, jnp.abs(new - grid[1:-1, 1:-1]).max()

    grid, sweeps, _ = lax.while_loop(lambda state: state[2] > tolerance, sweep, (grid, 0, jnp.inf))
    return sweeps, {0: grid}


@jax.jit
def option_prices(spot, strike, years, rate, volatility):
    spread = volatility * jnp.sqrt(years)
    upper = (jnp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    lower = upper - spread
    price = spot / (1 + jnp.exp(-1.702 * upper)) - strike * jnp.exp(-rate * years) / (1 + jnp.exp(-1.702 * lower))
    return jnp.where(price > 0, price, 0.0), {}


@functools.partial(jax.jit, static_argnums=1)
def k_means(points, count, rounds):
    def improve(_, centres):
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        return jax.ops.segment_sum(points, labels, count) / jnp.bincount(labels, length=count)[:, None]

    return lax.fori_loop(0, rounds, improve, points[:count]), {}


@jax.jit
def logistic(design, labels, steps):
    def descend(_, weights):
        errors = 1 / (1 + jnp.exp(-(design @ weights))) - labels
        return weights - 0.1 * (design.T @ errors) / len(labels)

    return lax.fori_loop(0, steps, descend, jnp.zeros(design.shape[1])), {}


@jax.jit
def row_softmax(x):
    scaled = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    powers = jnp.exp(scaled - scaled.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True), {}


@jax.jit
def life(board, generations):
    def generation(_, board):
        rows = board[:-2] + board[1:-1] + board[2:]
        around = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - board[1:-1, 1:-1]
        return board.at[1:-1, 1:-1].set(((around == 3) | ((around == 2) & (board[1:-1, 1:-1] == 1))).astype(jnp.uint8))

    board = lax.fori_loop(0, generations, generation, board)
    return board.sum(), {0: board}


@jax.jit
def mandelbrot(counts, limit):
    height, width = counts.shape
    c = lax.complex(*jnp.meshgrid(3 * jnp.arange(width) / width - 2, 2 * jnp.arange(height) / height - 1))

    def step(_, state):
        z, n = state
        is_inside = z.real * z.real + z.imag * z.imag <= 4
        return jnp.where(is_inside, z * z + c, z), n + is_inside

    return None, {0: lax.fori_loop(0, limit, step, (jnp.zeros_like(c), jnp.zeros_like(counts)))[1]}


@jax.jit
def sparse_product(starts, columns, values, x, y):
    rows = jnp.repeat(jnp.arange(len(y)), jnp.diff(starts), total_repeat_length=len(values))
    return None, {4: jax.ops.segment_sum(values * x[columns], rows, len(y), indices_are_sorted=True)}


@functools.partial(jax.jit, static_argnums=2)
def weighted_counts(labels, weights, bins):
    return jnp.bincount(labels, weights, length=bins), {}
