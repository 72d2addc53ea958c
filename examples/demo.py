"""Find when a pendulum first swings through the vertical, with an adaptive Runge-Kutta solver in plain Python.

Every decision depends on the data: whether to accept a step, how long the next one is, and when to stop. The answer,
a quarter of the period, is checked against the closed form that Gauss's arithmetic-geometric mean gives.
"""

import math
import time

import autograph as tf


def slope(state):
    angle, speed = state[0], state[1]
    return tf.stack([speed, -tf.sin(angle)])


def attempt(state, step):
    """One step of the Bogacki-Shampine pair: the new state, and an estimate of its error."""
    k1 = slope(state)
    k2 = slope(state + 0.5 * step * k1)
    k3 = slope(state + 0.75 * step * k2)
    proposal = state + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = step * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposal)) / 72
    return proposal, tf.reduce_max(tf.abs(error))


def time_to_vertical(amplitude, tolerance):
    state = tf.stack([amplitude, 0.0])
    elapsed, step, attempts = 0.0, 0.1, 0
    while state[0] > tolerance:
        proposal, error = attempt(state, step)
        attempts += 1
        if proposal[0] < -tolerance:  # Past the vertical: aim for the crossing.
            step *= state[0] / (state[0] - proposal[0])
            continue
        if error <= tolerance:
            state, elapsed = proposal, elapsed + step
        step *= tf.clip_by_value(0.9 * (tolerance / (error + 1e-300)) ** (1 / 3), 0.2, 2.0)
    return elapsed, attempts


def exact_time(amplitude):
    a, b = 1.0, math.cos(amplitude / 2)
    while not math.isclose(a, b, rel_tol=1e-15):
        a, b = (a + b) / 2, math.sqrt(a * b)
    return math.pi / (2 * a)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def main():
    print("The solver's loop, as the compiler rewrites it:\n")
    print(tf.autograph.to_code(time_to_vertical))

    amplitude = 3.0
    arguments = tf.constant(amplitude, tf.float64), tf.constant(1e-11, tf.float64)
    compiled = tf.function(time_to_vertical, strict=True)
    runs = {
        "undecorated": timed(time_to_vertical, *arguments),
        "decorated, first call": timed(compiled, *arguments),
        "decorated": min((timed(compiled, *arguments) for _ in range(5)), key=lambda run: run[1]),
    }

    exact = exact_time(amplitude)
    print(f"Released at {amplitude} radians, the pendulum reaches the vertical at t = {exact:.9f} (closed form).\n")
    for name, ((elapsed, attempts), seconds) in runs.items():
        print(f"{name:<22} t = {float(elapsed):.9f} after {int(attempts)} steps {seconds * 1e3:10.2f} ms")
        if not math.isclose(float(elapsed), exact, rel_tol=1e-8):
            raise SystemExit("That is not the exact answer.")
    print(f"\nDecorated, it runs {runs['undecorated'][1] / runs['decorated'][1]:,.0f} times as fast.")


if __name__ == "__main__":
    main()
