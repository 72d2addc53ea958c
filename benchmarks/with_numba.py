"""The workloads as a Numba user tunes them: explicit loops, in-place updates. No gradients."""

import numba
import numpy as np

f32 = np.float32
serial = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")
parallel = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", parallel=True)


def prepare(function, args):
    return lambda: function(*args)


fetch = np.asarray


@serial
def collatz(limit):
    longest = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


@serial
def van_der_pol(y):
    return np.array([y[1], 2.0 * (1.0 - y[0] * y[0]) * y[1] - y[0]])


@serial
def ode(y, end):
    t, h = 0.0, 0.01
    while t < end:
        h = min(h, end - t)
        k1 = van_der_pol(y)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        proposal = y + h * (2.0 * k1 + 3.0 * k2 + 4.0 * k3) / 9.0
        k4 = van_der_pol(proposal)
        error = np.max(np.abs(h * (-5.0 * k1 + 6.0 * k2 + 8.0 * k3 - 9.0 * k4) / 72.0))
        if error < 1e-7:
            t, y = t + h, proposal
        h *= min(max(0.9 * np.sqrt(np.sqrt(1e-7 / (error + 1e-30))), 0.2), 2.0)
    return y


@serial
def dtw(a, b):
    row = np.full(len(b) + 1, f32(1e30))
    row[0] = 0.0
    for i in range(len(a)):
        diagonal, row[0] = row[0], 1e30
        for j in range(len(b)):
            above = row[j + 1]
            row[j + 1] = abs(a[i] - b[j]) + min(diagonal, min(above, row[j]))
            diagonal = above
    return row[-1]


@serial
def gru(xs, w, u):
    one, width = f32(1), xs.shape[2]
    h, states = np.zeros_like(xs[0]), np.empty_like(xs)
    for t in range(len(xs)):
        x, g = xs[t] @ w, h @ u
        for i in range(len(h)):
            for j in range(width):
                r = one / (one + np.exp(-x[i, j] - g[i, j]))
                z = one / (one + np.exp(-x[i, width + j] - g[i, width + j]))
                h[i, j] = z * h[i, j] + (one - z) * np.tanh(x[i, 2 * width + j] + r * g[i, 2 * width + j])
        states[t] = h
    return states


@serial
def cg(b):
    n, m = b.shape
    x, r, ap, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((n + 2, m + 2))
    p[1:-1, 1:-1] = b
    rr = np.sum(r * r)
    while rr > 1e-14:
        pap = 0.0
        for i in range(n):
            for j in range(m):
                ap[i, j] = 4.0 * p[i + 1, j + 1] - p[i, j + 1] - p[i + 2, j + 1] - p[i + 1, j] - p[i + 1, j + 2]
                pap += p[i + 1, j + 1] * ap[i, j]
        alpha, previous, rr = rr / pap, rr, 0.0
        for i in range(n):
            for j in range(m):
                x[i, j] += alpha * p[i + 1, j + 1]
                r[i, j] -= alpha * ap[i, j]
                rr += r[i, j] * r[i, j]
        beta = rr / previous
        for i in range(n):
            for j in range(m):
                p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
    return x


@parallel
def mandelbrot(cr, ci, limit):
    counts = np.zeros(cr.shape, np.int32)
    for i in numba.prange(cr.shape[0]):
        for j in range(cr.shape[1]):
            zr, zi, count = 0.0, 0.0, 0
            while count < limit and zr * zr + zi * zi < 4.0:
                zr, zi, count = zr * zr - zi * zi + cr[i, j], 2.0 * zr * zi + ci[i, j], count + 1
            counts[i, j] = count
    return counts


@parallel
def gelu(x):
    return f32(0.5) * x * (f32(1) + np.tanh(f32(0.7978845608) * (x + f32(0.044715) * x * x * x)))


@parallel
def softmax(x):
    out = np.empty_like(x)
    for i in numba.prange(len(x)):
        centred = x[i] - x[i].mean()
        scaled = centred / np.sqrt((centred * centred).mean() + 1e-5)
        weights = np.exp((scaled - scaled.max()).astype(f32))
        out[i] = weights / weights.sum()
    return out


@serial
def matmul(a, b):
    return np.maximum(a @ b + f32(1), f32(0))


@serial
def call(x):
    return x * x + f32(1)


@serial
def kalman(readings, motion, sensors):
    size = len(motion)
    x, p, ph, noise = np.zeros(size), np.eye(size), np.empty(size), 0.01 * np.eye(size)
    for reading in readings:
        x, p = motion @ x, motion @ p @ motion.T + noise
        for s in range(len(sensors)):
            variance, surprise = 0.5, reading[s]
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += p[i, j] * sensors[s, j]
                ph[i] = total
                variance += sensors[s, i] * total
                surprise -= sensors[s, i] * x[i]
            for i in range(size):
                gain = ph[i] / variance
                x[i] += gain * surprise
                for j in range(size):
                    p[i, j] -= gain * ph[j]
    return x


@serial
def viterbi(symbols, transitions, emissions):
    steps, states = len(symbols), len(transitions)
    scores, best = emissions[symbols[0]].copy(), np.empty(states, f32)
    parents, path = np.zeros((steps, states), np.int32), np.empty(steps, np.int32)
    for t in range(1, steps):
        best[:], row = -np.inf, parents[t]
        for i in range(states):
            score = scores[i]
            for j in range(states):
                candidate, held, parent = score + transitions[i, j], best[j], row[j]
                row[j] = i if candidate > held else parent
                best[j] = candidate if candidate > held else held
        for j in range(states):
            scores[j] = best[j] + emissions[symbols[t], j]
    path[-1] = np.argmax(scores)
    for t in range(steps - 1, 0, -1):
        path[t - 1] = parents[t, path[t]]
    return path


@serial
def find_root(parent, node):
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@serial
def components(edges, parent):
    parent = parent.copy()
    for e in range(len(edges)):
        a, b = find_root(parent, edges[e, 0]), find_root(parent, edges[e, 1])
        if a != b:
            parent[max(a, b)] = min(a, b)
    return parent


@parallel
def nbody(x, v, mass, steps):
    x, v, dt = x.T.copy(), v.T.copy(), f32(0.01)
    for _ in range(steps):
        for i in numba.prange(len(mass)):
            ax = ay = az = f32(0)
            for j in range(len(mass)):
                dx, dy, dz = x[0, j] - x[0, i], x[1, j] - x[1, i], x[2, j] - x[2, i]
                square = dx * dx + dy * dy + dz * dz + f32(0.01)
                pull = mass[j] / (square * np.sqrt(square))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            v[0, i] += dt * ax
            v[1, i] += dt * ay
            v[2, i] += dt * az
        for axis in range(3):
            for i in range(len(mass)):
                x[axis, i] += dt * v[axis, i]
    return v.T


@serial
def sinkhorn(cost, steps):
    plan, scales = np.exp(-4.0 * cost), np.ones(cost.shape[1])
    for _ in range(steps):
        columns = np.zeros_like(scales)
        for row in plan:
            total = 0.0
            for j in range(len(row)):
                row[j] *= scales[j]
                total += row[j]
            scale = 1.0 / total
            for j in range(len(row)):
                row[j] *= scale
                columns[j] += row[j]
        scales = 1.0 / columns
    return plan * scales


@parallel
def nearest_centres(points, centres):
    nearest = np.empty(len(points), np.int64)
    for i in numba.prange(len(points)):
        least, choice = f32(np.inf), 0
        for c in range(len(centres)):
            distance = f32(0)
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < least:
                least, choice = distance, c
        nearest[i] = choice
    return nearest


@serial
def kmeans(points, centres, steps):
    for _ in range(steps):
        totals, counts = np.zeros_like(centres), np.zeros((len(centres), 1), f32)
        for i, c in enumerate(nearest_centres(points, centres)):
            counts[c, 0] += 1
            for d in range(points.shape[1]):
                totals[c, d] += points[i, d]
        centres = totals / np.maximum(counts, f32(1))
    return centres


@serial
def softmax_in_place(rows, scale):
    for row in rows:
        top, total = row.max(), f32(0)
        for j in range(len(row)):
            row[j] = np.exp((row[j] - top) * scale)
            total += row[j]
        row *= f32(1) / total


@serial
def attention(q, k, v):
    out = np.empty_like(v)
    for head in range(len(q)):
        weights = q[head] @ k[head].T
        softmax_in_place(weights, f32(q.shape[-1] ** -0.5))
        np.dot(weights, v[head], out[head])
    return out


@serial
def convolution(images, filters, bias):
    count, height, width, channels = images.shape
    rows, columns, _, features = filters.shape
    out = np.empty((count, height * width, features), f32)
    patches = np.zeros((height, width, rows, columns, channels), f32)
    for n in range(count):
        for y in range(height):
            for x in range(width):
                for i in range(rows):
                    for j in range(columns):
                        top, left = y + i - rows // 2, x + j - columns // 2
                        if 0 <= top < height and 0 <= left < width:
                            source, patch = images[n, top, left], patches[y, x, i, j]
                            for c in range(channels):
                                patch[c] = source[c]
        np.dot(patches.reshape(height * width, -1), filters.reshape(-1, features), out[n])
        for pixel in out[n]:
            for f in range(features):
                pixel[f] = max(pixel[f] + bias[f], f32(0))
    return out.reshape(count, height, width, features)


@parallel
def mlp(x, w1, b1, w2):
    logits = np.tanh(x @ w1 + b1) @ w2
    softmax_in_place(logits, f32(1))
    return logits
