"""The workloads as a JAX user writes them, with `lax` control flow."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)


def prepare(function, args):
    compiled, args = jax.jit(function), [jnp.asarray(arg) for arg in args]
    return lambda: compiled(*args).block_until_ready()


fetch = np.asarray


def collatz(limit):
    def step(state):
        n, steps = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    def chain(start, longest):
        return jnp.maximum(longest, lax.while_loop(lambda state: state[0] != 1, step, (start, 0))[1])

    return lax.fori_loop(1, limit, chain, 0)


def van_der_pol(y):
    return jnp.stack([y[1], 2.0 * (1.0 - y[0] * y[0]) * y[1] - y[0]])


def ode(y, end):
    def step(state):
        t, h, y = state
        h = jnp.minimum(h, end - t)
        k1 = van_der_pol(y)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        proposal = y + h * (2.0 * k1 + 3.0 * k2 + 4.0 * k3) / 9.0
        k4 = van_der_pol(proposal)
        error = jnp.max(jnp.abs(h * (-5.0 * k1 + 6.0 * k2 + 8.0 * k3 - 9.0 * k4) / 72.0))
        good = error < 1e-7
        growth = jnp.clip(0.9 * jnp.sqrt(jnp.sqrt(1e-7 / (error + 1e-30))), 0.2, 2.0)
        return jnp.where(good, t + h, t), h * growth, jnp.where(good, proposal, y)

    return lax.while_loop(lambda state: state[0] < end, step, (0.0, 0.01, y))[2]


def dtw(a, b):
    far = jnp.float32(1e30)

    def next_row(row, x):
        def cell(left, column):
            y, diagonal, above = column
            cost = jnp.abs(x - y) + jnp.minimum(diagonal, jnp.minimum(above, left))
            return cost, cost

        return jnp.concatenate([far[None], lax.scan(cell, far, (b, row[:-1], row[1:]))[1]]), None

    return lax.scan(next_row, jnp.full(len(b) + 1, far).at[0].set(0.0), a)[0][-1]


def gru(xs, w, u):
    def step(h, x):
        xr, xz, xn = jnp.split(x @ w, 3, axis=1)
        hr, hz, hn = jnp.split(h @ u, 3, axis=1)
        z = jax.nn.sigmoid(xz + hz)
        h = z * h + (1.0 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
        return h, h

    return lax.scan(step, jnp.zeros_like(xs[0]), xs)[1]


def laplacian(x):
    p = jnp.pad(x, 1)
    return 4.0 * x - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]


def cg(b):
    def step(state):
        x, r, p, previous = state
        ap = laplacian(p)
        alpha = previous / jnp.sum(p * ap)
        x, r = x + alpha * p, r - alpha * ap
        rr = jnp.sum(r * r)
        return x, r, r + (rr / previous) * p, rr

    return lax.while_loop(lambda state: state[3] > 1e-14, step, (jnp.zeros_like(b), b, b, jnp.sum(b * b)))[0]


def mandelbrot(cr, ci, limit):
    def step(_, state):
        zr, zi, counts = state
        inside = zr * zr + zi * zi < 4.0
        return jnp.where(inside, zr * zr - zi * zi + cr, zr), jnp.where(inside, 2.0 * zr * zi + ci, zi), counts + inside

    return lax.fori_loop(0, limit, step, (jnp.zeros_like(cr), jnp.zeros_like(ci), jnp.zeros_like(cr, jnp.int32)))[2]


def gru_grad(xs, w, u):
    dw, du = jax.grad(lambda w, u: jnp.sum(jnp.square(gru(xs, w, u))), (0, 1))(w, u)
    return dw + du


def train(xs, ys, w1, w2):
    def loss(weights, x, y):
        return -jnp.mean(jnp.sum(y * jax.nn.log_softmax(jax.nn.relu(x @ weights[0]) @ weights[1]), axis=1))

    def step(weights, batch):
        return jax.tree.map(lambda w, d: w - 0.05 * d, weights, jax.grad(loss)(weights, *batch)), None

    return lax.scan(step, (w1, w2), (xs, ys))[0][1]


def gelu(x):
    return 0.5 * x * (1.0 + jnp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x):
    centred = x - jnp.mean(x, axis=1, keepdims=True)
    return jax.nn.softmax(centred * lax.rsqrt(jnp.mean(centred * centred, axis=1, keepdims=True) + 1e-5))


def matmul(a, b):
    return jax.nn.relu(a @ b + 1.0)


def call(x):
    return x * x + 1.0


def kalman(readings, motion, sensors):
    size = len(motion)

    def step(state, reading):
        x, p = state
        x, p = motion @ x, motion @ p @ motion.T + 0.01 * jnp.eye(size)
        for i in range(len(sensors)):
            ph = p @ sensors[i]
            gain = ph / (sensors[i] @ ph + 0.5)
            x, p = x + gain * (reading[i] - sensors[i] @ x), p - jnp.outer(gain, ph)
        return (x, p), None

    return lax.scan(step, (jnp.zeros(size), jnp.eye(size)), readings)[0][0]


def viterbi(symbols, transitions, emissions):
    def forward(scores, symbol):
        candidates = scores[:, None] + transitions
        return jnp.max(candidates, axis=0) + emissions[symbol], lax.argmax(candidates, 0, jnp.int32)

    def backward(state, parents):
        return parents[state], parents[state]

    scores, table = lax.scan(forward, emissions[symbols[0]], symbols[1:])
    last = lax.argmax(scores, 0, jnp.int32)
    return jnp.append(lax.scan(backward, last, table, reverse=True)[1], last)


def find_root(parent, node):
    # The parent travels in the state, so that XLA sees that the array may be updated in place.
    def climb(state):
        parent, node, above = state
        grandparent = parent[above]
        parent = parent.at[node].set(grandparent)
        return parent, grandparent, parent[grandparent]

    return lax.while_loop(lambda state: state[1] != state[2], climb, (parent, node, parent[node]))[:2]


def components(edges, parent):
    def join(parent, edge):
        parent, a = find_root(parent, edge[0])
        parent, b = find_root(parent, edge[1])
        return parent.at[jnp.maximum(a, b)].set(jnp.minimum(a, b)), None

    return lax.scan(join, parent, edges)[0]


def nbody(x, v, mass, steps):
    def step(_, state):
        x, v = state
        offsets = x[None, :, :] - x[:, None, :]
        inverse = lax.rsqrt(jnp.sum(offsets * offsets, axis=2) + 0.01)
        v += 0.01 * jnp.sum(offsets * (mass * inverse * inverse * inverse)[:, :, None], axis=1)
        return x + 0.01 * v, v

    return lax.fori_loop(0, steps, step, (x, v))[1]


def sinkhorn(cost, steps):
    def step(_, plan):
        plan *= 1.0 / jnp.sum(plan, axis=1, keepdims=True)
        return plan * (1.0 / jnp.sum(plan, axis=0, keepdims=True))

    return lax.fori_loop(0, steps, step, jnp.exp(-4.0 * cost))


def kmeans(points, centres, steps):
    def step(_, centres):
        nearest = jnp.argmin(jnp.sum(jnp.square(points[:, None, :] - centres), axis=2), axis=1)
        totals = jax.ops.segment_sum(points, nearest, len(centres))
        return totals / jnp.maximum(jax.ops.segment_sum(jnp.ones_like(points[:, :1]), nearest, len(centres)), 1.0)

    return lax.fori_loop(0, steps, step, centres)


def lstm_grad(xs, w, b):
    def loss(w, b):
        def step(state, x):
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], axis=1) @ w + b, 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), jnp.mean(h * h)

        zeros = jnp.zeros((xs.shape[1], len(b) // 4), xs.dtype)
        return jnp.sum(lax.scan(step, (zeros, zeros), xs)[1])

    dw, db = jax.grad(loss, (0, 1))(w, b)
    return dw + db


def attention(q, k, v):
    return jax.nn.softmax(jnp.einsum("hqd,hkd->hqk", q, k) * q.shape[-1] ** -0.5) @ v


def convolution(images, filters, bias):
    layout = "NHWC", "HWIO", "NHWC"
    return jax.nn.relu(lax.conv_general_dilated(images, filters, (1, 1), "SAME", dimension_numbers=layout) + bias)


def mlp(x, w1, b1, w2):
    return jax.nn.softmax(jnp.tanh(x @ w1 + b1) @ w2)
