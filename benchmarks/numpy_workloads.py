"""Workloads in plain NumPy. First come those of the kinds that Numba's users write, and then ten of other kinds.

Some change their arguments. None calls another, since Numba would want that decorated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    function: Callable
    inputs: Callable  # It builds the same fresh arguments each time.
    prange: str | None  # The counter of the loop that parallel Numba is told to share among threads.


WORKLOADS = {}


def workload(build, prange=None):
    def register(function):
        WORKLOADS[function.__name__] = Workload(function, lambda: build(np.random.default_rng(7)), prange)
        return function

    return register


@workload(lambda rng: (rng.integers(0, 4, 1500, np.uint8), rng.integers(0, 4, 1300, np.uint8)))
def edit_distance(first, second):
    """Two rows that swap names, bytes, and `min` of three."""
    above = np.arange(len(second) + 1)
    row = np.empty_like(above)
    for i in range(len(first)):
        row[0] = i + 1
        for j in range(len(second)):
            cost = 0 if first[i] == second[j] else 1
            row[j + 1] = min(above[j] + cost, above[j + 1] + 1, row[j] + 1)
        above, row = row, above
    return above[-1]


@workload(lambda rng: (rng.normal(size=60_000).cumsum(), 48), prange="end")
def rolling_score(series, width):
    """Reductions over a moving slice, whose width is an argument."""
    scores = np.full(series.size, np.nan)
    for end in range(width, series.size + 1):
        window = series[end - width : end]
        scores[end - 1] = (window[-1] - window.mean()) / window.std()
    return scores


@workload(lambda rng: (rng.random(50_000),))
def shell_sort(values):
    """Nothing is returned. The first `while` depends on Python ints alone."""
    gap = 1
    while gap < len(values) // 3:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, len(values)):
            held, j = values[i], i
            while j >= gap and values[j - gap] > held:
                values[j] = values[j - gap]
                j -= gap
            values[j] = held
        gap //= 3


@workload(lambda rng: (3_000_000,))
def sieve(limit):
    """No array comes in: an int sizes one. A slice's step changes, and a mask picks the result."""
    is_prime = np.ones(limit + 1, np.bool_)
    is_prime[:2] = False
    for n in range(2, int(math.sqrt(limit)) + 1):
        if is_prime[n]:
            is_prime[n * n :: n] = False
    return np.arange(limit + 1)[is_prime]


@workload(lambda rng: (rng.random((600, 800), np.float32),))
def dither(image):
    """Error diffusion in float32, through rows that are views of a copy."""
    work = image.copy()
    height, width = work.shape
    dots = np.zeros((height, width), np.uint8)
    for y in range(height - 1):
        row, below = work[y], work[y + 1]
        for x in range(1, width - 1):
            level = np.float32(1) if row[x] > 0.5 else np.float32(0)
            error = (row[x] - level) / np.float32(16)
            dots[y, x] = 255 if level else 0
            row[x + 1] += error * np.float32(8)
            below[x - 1] += error * np.float32(2)
            below[x] += error * np.float32(4)
            below[x + 1] += error * np.float32(2)
    return dots


@workload(lambda rng: (rng.random((600, 3)) * 9, np.zeros((600, 3)), 9.0, 2.5))
def pair_forces(positions, forces, box, cutoff):
    """A temporary of three elements for each pair, `continue`, and an argument that takes the result."""
    forces[:] = 0.0
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i):
            apart = positions[i] - positions[j]
            apart -= box * np.rint(apart / box)
            square = np.sum(apart * apart)
            if square > cutoff**2:
                continue
            sixth = 1.0 / (square + 0.5) ** 3
            energy += 4 * sixth * (sixth - 1)
            push = 24 * sixth * (2 * sixth - 1) / (square + 0.5) * apart
            forces[i] += push
            forces[j] -= push
    return energy


def _boxes(rng, count=2500):
    corners = rng.random((count, 2), np.float32) * 600
    return np.hstack((corners, corners + 20 + rng.random((count, 2), np.float32) * 60)), rng.random(count), 0.3


@workload(_boxes)
def suppress_overlaps(boxes, scores, limit):
    """Indexing by arrays and masks, an order that shrinks, and a list that grows."""
    left, top, right, bottom = boxes[:, 0], boxes[:, 1], boxes[:, 2], boxes[:, 3]
    areas = (right - left) * (bottom - top)
    order = np.argsort(scores)[::-1]
    kept = []
    while order.size > 0:
        best, rest = order[0], order[1:]
        kept.append(best)
        wide = np.minimum(right[best], right[rest]) - np.maximum(left[best], left[rest])
        high = np.minimum(bottom[best], bottom[rest]) - np.maximum(top[best], top[rest])
        shared = np.maximum(wide, np.float32(0)) * np.maximum(high, np.float32(0))
        order = rest[shared / (areas[best] + areas[rest] - shared) <= limit]
    return np.array(kept)


@workload(lambda rng: (np.exp(1j * (0.02 * np.arange(150_000) + rng.normal(0, 0.1, 150_000))), 0.05))
def phase_lock(samples, gain):
    """Complex scalars in a recurrence."""
    locked = np.empty_like(samples)
    phase = frequency = 0.0
    for n in range(len(samples)):
        locked[n] = samples[n] * np.exp(-1j * phase)
        error = locked[n].imag
        frequency += gain * gain / 4 * error
        phase += frequency + gain * error
    return locked, frequency


@workload(lambda rng: (rng.integers(0, 2**63, 300_000, np.uint64) % np.uint64(120_000), 19))
def count_distinct(keys, bits):
    """A hash table in an array: uint64 products that wrap, shifts, and `while True`."""
    table = np.zeros(1 << bits, np.uint64)
    distinct = 0
    for key in keys:
        slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))
        while True:
            if table[slot] == 0:
                table[slot] = key + np.uint64(1)
                distinct += 1
                break
            if table[slot] == key + np.uint64(1):
                break
            slot = (slot + 1) & (len(table) - 1)
    return distinct


def _regression(rng, rows=1000, columns=200):
    design = rng.normal(size=(rows, columns))
    return np.asfortranarray(design), design[:, :10] @ rng.normal(size=10) + rng.normal(size=rows), 30.0, 40


@workload(_regression)
def lasso(design, target, penalty, sweeps):
    """Coordinate descent on the columns of a matrix in Fortran's order."""
    weights, residual = np.zeros(design.shape[1]), target.copy()
    norms = (design**2).sum(axis=0)
    for _ in range(sweeps):
        for j in range(design.shape[1]):
            column = design[:, j]
            pull = np.dot(column, residual) + norms[j] * weights[j]
            new = np.sign(pull) * max(abs(pull) - penalty, 0.0) / norms[j]
            if new != weights[j]:
                residual -= (new - weights[j]) * column
                weights[j] = new
    return weights


@workload(lambda rng: (rng.random((4000, 16), np.float32), rng.random((150, 16), np.float32), 8), prange="q")
def nearest(points, queries, count):
    """A scalar reduction inside, and a short sorted list that is kept in a row of the result."""
    found = np.zeros((len(queries), count), np.int64)
    for q in range(len(queries)):
        best, names = np.full(count, np.inf), found[q]
        for p in range(len(points)):
            distance = np.float32(0)
            for axis in range(points.shape[1]):
                distance += (points[p, axis] - queries[q, axis]) ** 2
            at = count - 1
            if distance < best[at]:
                while at > 0 and best[at - 1] > distance:
                    best[at], names[at] = best[at - 1], names[at - 1]
                    at -= 1
                best[at], names[at] = distance, p
    return found


# Whole arrays.


@workload(lambda rng: (rng.random(20_000), 500))
def smooth(u, steps):
    """A stencil that reads the very slice that it updates."""
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])


@workload(lambda rng: (rng.random((300, 300)), 2e-3))
def relax(grid, tolerance):
    """Jacobi's method, until the largest change is small."""
    sweeps, change = 0, np.inf
    while change > tolerance:
        new = 0.25 * (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:])
        new = 0.5 * (new + grid[1:-1, 1:-1])
        change = np.abs(new - grid[1:-1, 1:-1]).max()
        grid[1:-1, 1:-1] = new
        sweeps += 1
    return sweeps


@workload(lambda rng: (*rng.uniform(50, 150, (2, 500_000)), rng.uniform(0.2, 3, 500_000), 0.02, 0.3))
def option_prices(spot, strike, years, rate, volatility):
    """One long elementwise formula, with a logistic curve for the normal distribution."""
    spread = volatility * np.sqrt(years)
    upper = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    lower = upper - spread
    price = spot / (1 + np.exp(-1.702 * upper)) - strike * np.exp(-rate * years) / (1 + np.exp(-1.702 * lower))
    return np.where(price > 0, price, 0.0)


@workload(lambda rng: (rng.normal(size=(20_000, 8)), 10, 5))
def k_means(points, count, rounds):
    """Broadcasting to three axes, `argmin`, and means over masks."""
    centres = points[:count].copy()
    for _ in range(rounds):
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        for k in range(count):
            members = points[labels == k]
            centres[k] = members.sum(axis=0) / len(members)
    return centres


@workload(lambda rng: (rng.normal(size=(2000, 50)), rng.integers(0, 2, 2000).astype(float), 200))
def logistic(design, labels, steps):
    """Gradient descent, by products of a matrix and a vector."""
    weights = np.zeros(design.shape[1])
    for _ in range(steps):
        errors = 1 / (1 + np.exp(-(design @ weights))) - labels
        weights -= 0.1 * (design.T @ errors) / len(labels)
    return weights


@workload(lambda rng: (rng.normal(size=(2000, 500)).astype(np.float32),))
def row_softmax(x):
    """Reductions along an axis, with `keepdims`, which Numba does not have."""
    scaled = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    powers = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@workload(lambda rng: (rng.integers(0, 2, (400, 400), np.uint8), 50))
def life(board, generations):
    """Bytes and bools, in nine shifted slices."""
    for _ in range(generations):
        rows = board[:-2] + board[1:-1] + board[2:]
        around = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - board[1:-1, 1:-1]
        board[1:-1, 1:-1] = (around == 3) | ((around == 2) & (board[1:-1, 1:-1] == 1))
    return board.sum()


# Loops.


@workload(lambda rng: (np.zeros((300, 400), np.int32), 100), prange="i")
def mandelbrot(counts, limit):
    """Uneven rows of an argument, with a `while` for each element."""
    height, width = counts.shape
    for i in range(height):
        for j in range(width):
            c, z, n = complex(3 * j / width - 2, 2 * i / height - 1), 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag <= 4:
                z, n = z * z + c, n + 1
            counts[i, j] = n


def _sparse(rng, rows=30_000):
    starts = np.append(0, rng.integers(5, 60, rows).cumsum())
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows), np.zeros(rows)


@workload(_sparse, prange="row")
def sparse_product(starts, columns, values, x, y):
    """Compressed rows. No index can be proved in range."""
    for row in range(len(y)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@workload(lambda rng: (rng.integers(0, 1000, 1_000_000), rng.random(1_000_000), 1000))
def weighted_counts(labels, weights, bins):
    """`bincount`, by hand."""
    totals = np.zeros(bins)
    for i in range(len(labels)):
        totals[labels[i]] += weights[i]
    return totals
