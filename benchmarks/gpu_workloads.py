"""Workloads of a GPU's size. Each is written once against NumPy's names, which it takes from `xp`."""

from collections.abc import Callable
from typing import NamedTuple


class Loop(NamedTuple):
    """Apply `step` to a state, `most` times or until `test` fails. The result is the first part of the state."""

    step: Callable
    most: int
    test: Callable = lambda xp, *state: True
    start: Callable = lambda xp, *arguments: arguments


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(xp, x):
    exponentials = xp.exp(x - xp.amax(x, -1)[..., None])
    return exponentials / xp.sum(exponentials, -1)[..., None]


def matmul(xp, a, b):
    return xp.tanh(a @ b / 64)


def attention(xp, queries, keys, values):
    return softmax(xp, queries @ keys / 8) @ values


def recur(xp, h, w):
    return xp.tanh(h @ w / 32 + 0.1), w


def neighbours(xp, x):
    return xp.roll(x, 1, 0) + xp.roll(x, -1, 0) + xp.roll(x, 1, 1) + xp.roll(x, -1, 1)


def smooth(xp, x):
    return ((neighbours(xp, x) + x) / 5,)


def conjugate_gradient(xp, x, residual, direction, error):
    image = 4.01 * direction - neighbours(xp, direction)
    length = error / xp.sum(direction * image)
    x, residual = x + length * direction, residual - length * image
    smaller = xp.sum(residual * residual)
    return x, residual, residual + smaller / error * direction, smaller


def balance(xp, rows, kernel):
    columns = 1 / xp.sum(kernel * rows[:, None], 0)
    return 1 / xp.sum(kernel * columns, 1), kernel


# Each with the shapes of its arguments, which are float32 and standard normal.
WORKLOADS = {
    "gelu": (gelu, [(1 << 26,)]),
    "softmax": (softmax, [(16384, 4096)]),
    "matmul": (matmul, [(4096, 4096)] * 2),
    "attention": (attention, [(64, 1024, 64), (64, 64, 1024), (64, 1024, 64)]),
    "vector_matrix": (matmul, [(1, 4096), (4096, 4096)]),
    "deep_product": (matmul, [(64, 4000), (4000, 64)]),
    "recurrence": (Loop(recur, 2000), [(1, 64), (64, 64)]),
    "rnn": (Loop(recur, 500), [(64, 256), (256, 256)]),
    "sinkhorn": (Loop(balance, 200, start=lambda xp, x: (x[0] * 0 + 1, xp.exp(x))), [(2048, 2048)]),
    "diffusion": (Loop(smooth, 200, lambda xp, x: xp.sum(x * x) > 1), [(4096, 4096)]),
    "cg": (
        Loop(conjugate_gradient, 1000, lambda xp, *state: state[-1] > 1e-6, lambda xp, b: (b * 0, b, b, xp.sum(b * b))),
        [(512, 512)],
    ),
}
