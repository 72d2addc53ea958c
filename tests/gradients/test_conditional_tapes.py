"""A tensor decides whether a tape is open, is listening, or watches something."""

import contextlib

import pytest

import autograph as tf

W, TABLE = tf.Variable(2.0), tf.Variable([1.0, 3.0])
CALLS = [(tf.constant(1.5), tf.constant(n)) for n in range(4)]


def watches_a_variable_in_one_branch(x, n):
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        if n > 1:
            tape.watch([W, TABLE])
        y = W * x * tf.gather(TABLE, 1)
    return tape.gradient(y, [W, TABLE])


def watches_one_thing_or_another(x, n):
    other = x * 3
    with tf.GradientTape() as tape:
        if n > 1:
            tape.watch(x)
            y = x * other
        else:
            if n > 0:
                tape.watch(other)
            y = x * x * other
        y = y * other if n != 2 else x
    return tape.gradient(y, [x, other])


def watches_late_in_a_loop(x, n):
    y = tf.constant(1.0)
    with tf.GradientTape() as tape:
        for i in tf.range(n):
            y = tf.sin(y * x)
            if i == 1:
                tape.watch(x)
        y *= x
    return tape.gradient(y, x)


def stops_in_some_runs(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = W * 2
        with tape.stop_recording() if n < 2 else contextlib.nullcontext():
            z = W * tf.sqrt(x - 2 + tf.cast(n, x.dtype))
        y = y + z
    return tape.gradient(y, [W, x, z])


def stops_on_the_first_iterations(x, n):
    with tf.GradientTape() as tape:
        for i in tf.range(n):
            with tape.stop_recording() if i < 1 else contextlib.nullcontext():
                x = tf.sin(x * W)
    return tape.gradient(x, W)


def is_opened_in_some_runs(x, n):
    with tf.GradientTape() if n > 1 else contextlib.nullcontext() as tape:
        y = W * W * x
    return tape.gradient(y, W) if n > 1 else None


def is_one_of_two(x, n):
    first, second = tf.GradientTape(), tf.GradientTape()
    with first if n > 1 else second:
        y = W * W * x
    return first.gradient(y, W), second.gradient(y, W)


def is_opened_on_either_side(x, n):
    tape = tf.GradientTape()
    if n > 1:
        tape.__enter__()
        x = x * W
    else:
        x = x * W
        tape.__enter__()
    y = x * W
    tape.__exit__()
    return tape.gradient(y * W + y, W), y


def is_closed_early_in_some_runs(x, n):
    with tf.GradientTape() as tape:
        y = x * W
        if n > 1:
            tape.__exit__()
        z = y * W
    return tape.gradient([y, z, z * W], W)


def follows_a_source_in_some_runs(x, n):
    with tf.GradientTape() as tape:
        hidden = tf.sin(x * W if n > 1 else x + 1)
        y = hidden * hidden * W
    return tape.gradient(y, hidden)


def follows_a_source_after_some_iterations(x, n):
    with tf.GradientTape() as tape:
        a, b, c = x + 1, x + 2, x * W
        for i in tf.range(n):
            a, b = b * 2, a * W
            c = c * 2 if i < 2 else x * 2
        a, b, c = -a, -b, -c
        y = a * b * c
    return tape.gradient(y, [a, b, c])


def watches_what_a_source_is_in_some_runs(x, n):
    other = x if n > 1 else -x
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * other * other
    return tape.gradient(y, other)


def gives_a_jacobian_in_some_runs(x, n):
    with tf.GradientTape() as tape:
        y = TABLE * W if n > 1 else TABLE * x
    return tape.jacobian(y, [W, TABLE])


PROGRAMS = [
    watches_a_variable_in_one_branch,
    watches_one_thing_or_another,
    watches_late_in_a_loop,
    stops_in_some_runs,
    stops_on_the_first_iterations,
    is_opened_in_some_runs,
    is_one_of_two,
    is_opened_on_either_side,
    is_closed_early_in_some_runs,
    follows_a_source_in_some_runs,
    follows_a_source_after_some_iterations,
    watches_what_a_source_is_in_some_runs,
    gives_a_jacobian_in_some_runs,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_tape_that(program, agree, backend):
    agree(program, CALLS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_another_tape_differentiates_one_that(program, agree, oracle):
    def total(x, n):
        return sum((tf.reduce_sum(each) for each in tf.nest.flatten(program(x, n)) if each is not None), x)

    agree(oracle.slope(total), CALLS)


def is_reset_in_some_runs(x, n):
    with tf.GradientTape() as tape:
        y = x * W
        if n > 1:
            tape.reset()
        y *= W
    return tape.gradient(y, W)


def is_asked_about_earlier_iterations(x, n):
    found = None
    with tf.GradientTape(persistent=True) as tape:
        for _ in tf.range(n):
            x *= W
            found = tape.gradient(x, W)
    return found


def is_asked_for_the_jacobian_of_a_list(x, n):
    items = [x * tf.cast(i, x.dtype) for i in tf.range(n + 1)]
    with tf.GradientTape() as tape:
        tape.watch(items)
        y = tf.stack(items) ** 2
    return tape.jacobian(y, items)


def weighs_the_items_of_a_list(x, n):
    with tf.GradientTape() as tape:
        items = [W * tf.cast(i, x.dtype) for i in tf.range(n + 1)]
    return tape.gradient(items, W, [x for _ in items])


def is_asked_about_a_value_from_a_branch(x, n):
    with tf.GradientTape() as tape:
        if n > 1:
            hidden = x * W
            y = hidden * hidden
        else:
            hidden, y = -W, x * W
    return tape.gradient(y, hidden)


def watches_what_a_loop_left_under_two_names(x, n):
    best = x + 0
    for i in tf.range(n):
        x = tf.sin(x)
        if i < 2:
            best = x
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * best
    return tape.gradient(y, x)


def watches_what_the_last_iteration_left_under_two_names(x, n):
    anchor = x + 1
    for i in tf.range(n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * anchor
        x = x - 0.1 * tape.gradient(y, x)
        if i == 0:
            anchor = x
    return x


@pytest.mark.parametrize(
    "program",
    [
        is_reset_in_some_runs,
        is_asked_about_earlier_iterations,
        is_asked_for_the_jacobian_of_a_list,
        weighs_the_items_of_a_list,
        is_asked_about_a_value_from_a_branch,
        watches_what_a_loop_left_under_two_names,
        watches_what_the_last_iteration_left_under_two_names,
    ],
)
def test_python_runs_a_tape_that(program, agree, fallback):
    with pytest.warns(tf.errors.FallbackWarning, match="test_conditional_tapes.py"):
        agree(program, CALLS)


def test_python_runs_a_function_that_uses_its_callers_tape(fallback):
    with tf.GradientTape() as tape, pytest.warns(tf.errors.FallbackWarning, match="other side"):
        y = W * W
        assert tf.function(lambda: tape.gradient(y, W))().numpy() == 4


def test_the_state_of_one_iteration_and_of_the_iteration_before_are_two_tensors(agree):
    def momentum(x, n):
        previous = x
        for _ in tf.range(n):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x * x * previous
            previous, x = x, x - 0.1 * tape.gradient(y, x)
        return x

    agree(momentum, CALLS)


def test_a_call_under_a_tape_hands_a_tensor_back_in_some_runs(agree, backend):
    def forward(x, n):
        doubled = x * 2
        for _ in tf.range(n - 1):
            x = tf.sin(x)
        return x, doubled, doubled if n > 2 else -doubled

    def slopes(function, x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            first, second, third = function(x, n)
            y = x * first * second * third
        return tape.gradient(y, [x, first, third])

    compiled = tf.function(forward)
    agree(lambda x, n: slopes(forward, x, n), CALLS, lambda x, n: slopes(compiled, x, n))
