"""The workloads in plain Python control flow. Both `autograph` and TensorFlow run this file."""

import importlib
import os

tf = importlib.import_module(os.environ["BENCH_MODULE"])
OPTIONS = {"jit_compile": True} if os.environ.get("BENCH_XLA") else {}


def decorate(function, args, unknown_batch=False, fast_math=False):
    options = {"fast_math": True} if fast_math else OPTIONS
    if not unknown_batch:
        return tf.function(function, **options)
    shapes = [(None, *args[0].shape[1:]), *[arg.shape for arg in args[1:]]]
    specs = [tf.TensorSpec(shape, arg.dtype) for shape, arg in zip(shapes, args)]
    return tf.function(function, input_signature=specs, **options)


def prepare(function, args, unknown_batch=False, eager=False, fast_math=False):
    compiled = function if eager else decorate(function, args, unknown_batch, fast_math)
    args = [tf.constant(arg) for arg in args]

    def run():
        return compiled(*args)

    run.concrete = lambda: compiled.get_concrete_function(*args)
    return run


def fetch(result):
    return result.numpy()


def collatz(limit):
    longest = tf.zeros([], tf.int64)
    for start in tf.range(1, limit, dtype=tf.int64):
        n, steps = start, tf.zeros([], tf.int64)
        while n != 1:
            if n % 2 == 0:  # noqa: SIM108
                n = n // 2
            else:
                n = 3 * n + 1
            steps += 1
        longest = tf.maximum(longest, steps)
    return longest


def van_der_pol(y):
    return tf.stack([y[1], 2.0 * (1.0 - y[0] * y[0]) * y[1] - y[0]])


def ode(y, end):
    t, h = tf.zeros([], tf.float64), tf.constant(0.01, tf.float64)
    while t < end:
        h = tf.minimum(h, end - t)
        k1 = van_der_pol(y)
        k2 = van_der_pol(y + 0.5 * h * k1)
        k3 = van_der_pol(y + 0.75 * h * k2)
        proposal = y + h * (2.0 * k1 + 3.0 * k2 + 4.0 * k3) / 9.0
        k4 = van_der_pol(proposal)
        error = tf.reduce_max(tf.abs(h * (-5.0 * k1 + 6.0 * k2 + 8.0 * k3 - 9.0 * k4) / 72.0))
        if error < 1e-7:
            t, y = t + h, proposal
        h *= tf.clip_by_value(0.9 * tf.sqrt(tf.sqrt(1e-7 / (error + 1e-30))), 0.2, 2.0)
    return y


def dtw(a, b):
    row = tf.concat([[0.0], tf.fill([b.shape[0]], 1e30)], 0)
    for i in tf.range(a.shape[0]):
        diagonal = row[0]
        row = tf.tensor_scatter_nd_update(row, [[0]], [1e30])
        for j in tf.range(b.shape[0]):
            above = row[j + 1]
            cost = tf.abs(a[i] - b[j]) + tf.minimum(diagonal, tf.minimum(above, row[j]))
            row = tf.tensor_scatter_nd_update(row, [[j + 1]], [cost])
            diagonal = above
    return row[-1]


def gru(xs, w, u):
    h = tf.zeros_like(xs[0])
    states = tf.TensorArray(tf.float32, size=xs.shape[0])
    for t in tf.range(xs.shape[0]):
        xr, xz, xn = tf.split(xs[t] @ w, 3, axis=1)
        hr, hz, hn = tf.split(h @ u, 3, axis=1)
        z = tf.sigmoid(xz + hz)
        h = z * h + (1.0 - z) * tf.tanh(xn + tf.sigmoid(xr + hr) * hn)
        states = states.write(t, h)
    return states.stack()


def laplacian(x):
    p = tf.pad(x, [[1, 1], [1, 1]])
    return 4.0 * x - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]


def cg(b):
    x, r, p = tf.zeros_like(b), b, b
    rr = tf.reduce_sum(r * r)
    while rr > 1e-14:
        ap = laplacian(p)
        alpha = rr / tf.reduce_sum(p * ap)
        x, r = x + alpha * p, r - alpha * ap
        previous, rr = rr, tf.reduce_sum(r * r)
        p = r + (rr / previous) * p
    return x


def mandelbrot(cr, ci, limit):
    zr, zi, counts = tf.zeros_like(cr), tf.zeros_like(ci), tf.zeros_like(cr, tf.int32)
    for _ in tf.range(limit):
        inside = zr * zr + zi * zi < 4.0
        zr, zi = tf.where(inside, zr * zr - zi * zi + cr, zr), tf.where(inside, 2.0 * zr * zi + ci, zi)
        counts += tf.cast(inside, tf.int32)
    return counts


def gru_grad(xs, w, u):
    with tf.GradientTape() as tape:
        tape.watch([w, u])
        loss = tf.reduce_sum(tf.square(gru(xs, w, u)))
    dw, du = tape.gradient(loss, [w, u])
    return dw + du


def train(xs, ys, w1, w2):
    for i in tf.range(xs.shape[0]):
        with tf.GradientTape() as tape:
            tape.watch([w1, w2])
            logits = tf.nn.relu(xs[i] @ w1) @ w2
            loss = -tf.reduce_mean(tf.reduce_sum(ys[i] * tf.nn.log_softmax(logits), axis=1))
        d1, d2 = tape.gradient(loss, [w1, w2])
        w1, w2 = w1 - 0.05 * d1, w2 - 0.05 * d2
    return w2


def gelu(x):
    return 0.5 * x * (1.0 + tf.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x):
    centred = x - tf.reduce_mean(x, axis=1, keepdims=True)
    return tf.nn.softmax(centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, axis=1, keepdims=True) + 1e-5))


def matmul(a, b):
    return tf.nn.relu(a @ b + 1.0)


def call(x):
    return x * x + 1.0


def kalman(readings, motion, sensors):
    size = motion.shape[0]
    x, p = tf.zeros([size], tf.float64), tf.eye(size, dtype=tf.float64)
    for reading in readings:
        x = tf.linalg.matvec(motion, x)
        p = motion @ p @ tf.transpose(motion) + 0.01 * tf.eye(size, dtype=tf.float64)
        for i in range(sensors.shape[0]):  # Independent sensors are taken one at a time, which needs no inverse.
            ph = tf.linalg.matvec(p, sensors[i])
            gain = ph / (tf.reduce_sum(sensors[i] * ph) + 0.5)
            x += gain * (reading[i] - tf.reduce_sum(sensors[i] * x))
            p -= gain[:, None] * ph[None, :]
    return x


def viterbi(symbols, transitions, emissions):
    steps = symbols.shape[0]
    scores, parents = emissions[symbols[0]], tf.TensorArray(tf.int32, size=steps - 1)
    for t in tf.range(1, steps):
        candidates = scores[:, None] + transitions
        parents = parents.write(t - 1, tf.argmax(candidates, axis=0, output_type=tf.int32))
        scores = tf.reduce_max(candidates, axis=0) + tf.gather(emissions, symbols[t])
    table, state = parents.stack(), tf.argmax(scores, output_type=tf.int32)
    path = tf.TensorArray(tf.int32, size=steps).write(steps - 1, state)
    for t in tf.range(steps - 2, -1, -1):
        state = table[t, state]
        path = path.write(t, state)
    return path.stack()


def find_root(parent, node):
    while parent[node] != node:
        grandparent = parent[parent[node]]
        parent = tf.tensor_scatter_nd_update(parent, [[node]], [grandparent])
        node = grandparent
    return parent, node


def components(edges, parent):
    for edge in edges:
        parent, a = find_root(parent, edge[0])
        parent, b = find_root(parent, edge[1])
        if a != b:
            parent = tf.tensor_scatter_nd_update(parent, [[tf.maximum(a, b)]], [tf.minimum(a, b)])
    return parent


def nbody(x, v, mass, steps):
    for _ in tf.range(steps):
        offsets = x[None, :, :] - x[:, None, :]
        inverse = tf.math.rsqrt(tf.reduce_sum(offsets * offsets, axis=2) + 0.01)
        v += 0.01 * tf.reduce_sum(offsets * (mass * inverse * inverse * inverse)[:, :, None], axis=1)
        x += 0.01 * v
    return v


def sinkhorn(cost, steps):
    plan = tf.exp(-4.0 * cost)
    for _ in tf.range(steps):
        plan *= 1.0 / tf.reduce_sum(plan, axis=1, keepdims=True)
        plan *= 1.0 / tf.reduce_sum(plan, axis=0, keepdims=True)
    return plan


def kmeans(points, centres, steps):
    for _ in tf.range(steps):
        nearest = tf.argmin(tf.reduce_sum(tf.square(points[:, None, :] - centres), axis=2), axis=1)
        totals = tf.math.unsorted_segment_sum(points, nearest, centres.shape[0])
        counts = tf.math.unsorted_segment_sum(tf.ones_like(points[:, :1]), nearest, centres.shape[0])
        centres = totals / tf.maximum(counts, 1.0)
    return centres


def lstm_grad(xs, w, b):
    with tf.GradientTape() as tape:
        tape.watch([w, b])
        h = c = tf.zeros([xs.shape[1], b.shape[0] // 4])
        loss = 0.0
        for x in xs:
            i, f, g, o = tf.split(tf.concat([x, h], axis=1) @ w + b, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            loss += tf.reduce_mean(h * h)
    dw, db = tape.gradient(loss, [w, b])
    return dw + db


def attention(q, k, v):
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * q.shape[-1] ** -0.5) @ v


def convolution(images, filters, bias):
    return tf.nn.relu(tf.nn.conv2d(images, filters, strides=1, padding="SAME") + bias)


def mlp(x, w1, b1, w2):
    return tf.nn.softmax(tf.tanh(x @ w1 + b1) @ w2)
