"""The workloads in `autograph`."""

import autograph as tf


def prepare(function, args):
    compiled, args = tf.function(function), [tf.constant(arg) for arg in args]
    return lambda: compiled(*args)


def fetch(result):
    return result.numpy()


def sensitivities(rates, start):
    def final(p):
        y = start
        for _ in tf.range(200):
            y += 0.01 * (p[0] * tf.roll(y, 1, 0) - p[1] * y * y + p[2] * tf.sin(y))
        return y

    return tf.jacobian(final)(rates)


def curvature(weights, rows):
    return tf.hessian(lambda w: tf.reduce_sum(tf.nn.softplus(tf.linalg.matvec(rows, w))))(weights)


def mapped_layer(weights, rows):
    return tf.vmap(lambda row: tf.tanh(tf.linalg.matvec(weights, row)))(rows)


def mapped_roots(squares):
    def root(a):
        x = a
        while abs(x * x - a) > 1e-9:
            x = (x + a / x) / 2
        return x

    return tf.vmap(root)(squares)


def small_svds(matrices):
    return tf.vmap(lambda matrix: tf.linalg.svd(matrix, compute_uv=False))(matrices)


def process_grad(length, xs):
    def loss(length):
        lower = tf.linalg.cholesky(tf.exp(-((xs[:, None] - xs) ** 2) / length) + tf.eye(800, dtype=tf.float64))
        fit = tf.reduce_sum(tf.linalg.triangular_solve(lower, xs[:, None]) ** 2)
        return fit + tf.reduce_sum(tf.math.log(tf.linalg.diag_part(lower)))

    return tf.grad(loss)(length)


def spectral(u, damping):
    for _ in tf.range(100):
        u = tf.signal.irfft2d(damping * tf.signal.rfft2d(u + 0.01 * (u - u * u * u)))
    return u


def rollout(rate, start):
    @tf.recompute_grad
    def block(u, k):
        for _ in tf.range(40):
            around = tf.roll(u, 1, 0) + tf.roll(u, -1, 0) + tf.roll(u, 1, 1) + tf.roll(u, -1, 1)
            u += k * (around - 4 * u) + 0.001 * tf.tanh(u) * (1 - u * u)
        return u

    def loss(k):
        u = start
        for _ in tf.range(10):
            u = block(u, k)
        return tf.reduce_sum(u * u)

    return tf.grad(loss)(rate)


def clipped_grads(first, second, xs, ys):
    def loss(first, x, y):
        return tf.reduce_sum((tf.linalg.matvec(second, tf.tanh(x[None] @ first)[0], transpose_a=True) - y) ** 2)

    each = tf.vmap(tf.grad(loss), (None, 0, 0))(first, xs, ys)
    norms = tf.sqrt(tf.reduce_sum(each * each, [1, 2], keepdims=True))
    return tf.reduce_sum(each / tf.maximum(norms, 1.0), 0)


def chains(positions, momenta, rows):
    force = tf.grad(lambda q: -tf.reduce_sum(tf.nn.softplus(tf.linalg.matvec(rows, q))) - tf.reduce_sum(q * q) / 2)

    def leapfrog(q, p):
        for _ in tf.range(20):
            p += 0.01 * force(q)
            q += 0.01 * p
        return q

    return tf.vmap(leapfrog)(positions, momenta)


def pinn(first, middle, last, points):
    def loss(middle):
        def field(x):
            return tf.reduce_sum(tf.tanh(tf.tanh(x[None] @ first) @ middle) * last)

        laplacians = tf.vmap(lambda x: tf.linalg.trace(tf.hessian(field)(x)))(points)
        return tf.reduce_mean((laplacians - tf.sin(points[:, 0])) ** 2)

    return tf.grad(loss)(middle)


def kalman(transition, observations):
    def surprise(a):
        mean, covariance, total = tf.zeros([4, 1], a.dtype), tf.eye(4, dtype=a.dtype), tf.zeros([], a.dtype)
        for y in observations:
            mean, covariance = a @ mean, a @ covariance @ tf.transpose(a) + 0.1 * tf.eye(4, dtype=a.dtype)
            error, spread = y[:, None] - mean[:2], covariance[:2, :2] + tf.eye(2, dtype=a.dtype)
            gain = tf.transpose(tf.linalg.solve(spread, covariance[:2]))
            mean, covariance = mean + gain @ error, covariance - gain @ covariance[:2]
            total += tf.reduce_sum(error * tf.linalg.solve(spread, error)) + tf.math.log(tf.linalg.det(spread))
        return total

    return tf.grad(surprise)(transition)


def implicit_heat(conductivity, start):
    def loss(k):
        u = start
        for _ in tf.range(200):
            u = tf.linalg.tridiagonal_solve(tf.stack([-k, 1 + 2 * k, -k]), u + 0.01 * tf.sin(u))
        return tf.reduce_sum(u * u)

    return tf.grad(loss)(conductivity)
