"""Variables that are unbound, None or Python numbers where paths join."""

import enum
import itertools
import math
import operator

import numpy as np
import pytest
from oracle import agrees, outcome, plain, refused

import autograph as tf

COUNTER = 0


def test_unbound_variable_raises_at_the_read(backend):
    @agrees(0, 1)
    def f(x):
        if x > 0:
            y = "set"
        copy = y
        return x


def test_deleted_variable():
    @agrees(0, 1, 2)
    def f(x):
        y = 1
        if x == 1:
            del y
        if x < 2:
            y += 1
        return y


def test_unbound_local_is_the_same_error_with_no_tensor():
    def f(flag):
        if flag:
            y = 1
        if not flag:
            return y

    with pytest.raises(UnboundLocalError, match="'y'"):
        tf.to_graph(f)(False)


def test_function_that_may_return_nothing(backend):
    @agrees(0, 1)
    def f(x):
        if x > 0:
            return x, "text"


def test_optional_pair():
    @agrees([3, 9, 4], [-1, -2, -3])
    def f(xs):
        best = None
        for i, x in enumerate(xs):
            if x > 0 and (best is None or x > best[1]):
                best = i, x
        position, value = best
        return position + value


def test_optional_value_is_used_as_a_tensor():
    @agrees(0.0, 1.0)
    def f(x):
        value = x if x > 0 else None
        return value == None, x == value, isinstance(value, tf.Tensor), value or 5.0, tf.stack([value or x, x])  # noqa: E711


def test_strings_and_enums_as_state():
    class Phase(enum.Enum):
        IDLE, BUSY, DONE = range(3)

    @agrees(0, 1, 2, 5)
    def f(n):
        phase, word = Phase.IDLE, "a"
        for _ in tf.range(n):
            match phase:
                case Phase.IDLE:
                    phase = Phase.BUSY
                case Phase.BUSY:
                    phase, word = Phase.DONE, "bcd"
        return phase is Phase.DONE, phase.value, word.upper(), len(word), word + "!", f"<{word}>"


def test_python_number_that_does_not_fit_the_tensor_stays_itself():
    @agrees(1, 9)
    def f(x):
        best = math.inf
        if x < 5:
            best = x
        return best < 100, (-1 if x > 5 else tf.cast(x, tf.uint8)) > 0


def test_numpy_values_and_variables_join_with_tensors():
    v = tf.Variable([1.0, 2.0])

    @agrees(0, 2)
    def f(n):
        x, y, z = np.ones(2), v, np.float32(2)
        for _ in tf.range(n):
            x, y, z = x * v, y * 2, z + 1
        return x, y + 0, z


def test_tensor_chooses_which_variable_to_assign():
    first, second = tf.Variable(0), tf.Variable(0)
    f = tf.function(lambda x: (first if x > 0 else second).assign_add(x) + 0)
    assert plain([f(tf.constant(3)), f(tf.constant(-2)), first, second]) == [3, -2, 3, -2]


def test_variable_that_is_dead_after_a_jump_may_change_type():
    @agrees(0, 1, 5)
    def f(x):
        for _ in range(2):
            if x > 0:
                if x > 3:
                    return 0.5
                x = x + 0
            y = tf.cast(x, tf.float32)
        if x > 0:
            if x > 4:
                return 1.0
        x = y * 2
        return x


def test_values_that_cannot_join_are_harmless_until_used():
    @agrees(1, -1)
    def f(x):
        y = tf.constant(1.0) if x > 0 else tf.constant(1)
        later = lambda: y
        return x


def test_rank_may_change_on_the_first_iteration(backend):
    @agrees(0, 2)
    def f(n):
        total = 0
        for i in tf.range(n):
            total = total + tf.stack([i, i])
        return total


def test_closures_made_in_a_tensor_loop():
    @agrees(0, 3)
    def f(n):
        total = 0
        for i in tf.range(n):
            double = lambda: i * 2

            def add():
                nonlocal total
                total += double()

            add()
        return total


def test_global_and_walrus_in_deferred_places():
    @agrees(0, 3, 9)
    def f(x):
        global COUNTER
        COUNTER = 0
        if x > 0 and (COUNTER := x * 2) > 10:
            pass
        elif (half := x // 2) > 0:
            COUNTER += half
        found = [last := each for each in tf.range(3) if each <= x]
        return COUNTER, last, found


NUMBERS = [-7, 0, 2, True, 2.5, -0.5]
OPERATORS = "add sub mul truediv floordiv mod pow lt eq and_ xor lshift rshift".split()


@pytest.mark.parametrize("name", OPERATORS)
def test_python_numbers_keep_their_arithmetic(name):
    apply = getattr(operator, name)
    for first, second in itertools.product({type(each): each for each in NUMBERS}, repeat=2):

        def f(x, y):
            result = apply(first(x), second(y))
            return result, isinstance(result, float), type(result) is bool

        staged = tf.function(f)
        for values in itertools.product(
            *([each for each in NUMBERS if type(each) is kind] for kind in (first, second))
        ):
            if name == "pow" and (
                (values[1] < 0 and float not in (first, second)) or (values[0] < 0 and values[1] % 1)
            ):
                continue  # Python changes the result's type by the values here, and the graph raises.
            arguments = [tf.constant(value) for value in values]
            assert outcome(staged, arguments) == outcome(f, arguments), values


def test_python_float_keeps_its_precision_until_it_meets_a_tensor():
    @tf.function
    def f(n, x):
        total = 0.0
        for _ in tf.range(n):
            total += 0.1
        return total * x

    assert f(tf.constant(3), tf.constant(1.0, tf.float64)).numpy() == 0.1 + 0.1 + 0.1


@pytest.mark.parametrize("step", [lambda k: k * 3, lambda k: k + k, lambda k: k << 5, lambda k: (k + 1) ** 2])
def test_python_int_never_wraps(step, backend):
    @tf.function
    def f(n):
        k = 1
        for _ in tf.range(n):
            k = step(k)
        return k > 0

    assert f(tf.constant(2))
    with pytest.raises(OverflowError, match="int64"):
        f(tf.constant(70))


def test_python_int_that_does_not_fit_its_tensor_is_an_error():
    f = tf.function(lambda x: x + int(x) * 2**31)
    assert f(tf.constant(0)).numpy() == 0
    with pytest.raises(OverflowError, match="int32"):
        f(tf.constant(2))


def test_dtype_change_in_a_loop_is_refused():
    @refused(tf.errors.LoopVariableError, "`total` changes dtype", "int32", "float32", "for _ in tf.range(n):")
    def f(n):
        total = tf.constant(0)
        for _ in tf.range(n):
            total = tf.cast(total, tf.float32)
        return total


def test_string_that_grows_in_a_loop_is_refused():
    @refused(tf.errors.LoopVariableError, "`word`")
    def f(n):
        word = ""
        for _ in tf.range(n):
            word += "a"
        return word


def test_dtypes_that_differ_between_branches_are_refused_on_use():
    @refused(tf.errors.BranchError, "`y`", "int32", "float32", "if x > 0:")
    def f(x):
        if x > 0:
            y = x
        else:
            y = tf.constant(0.5)
        return y + 1


def test_a_size_that_data_decides_is_a_number(backend):
    @agrees([-1, -2], [1, -2], [1, 2])
    def _(x):
        kept = x[x > 0][:, None]
        (rows, columns), (first,) = kept.shape, kept.shape[:1]
        if kept.shape[0] == 0:
            return -1, 0, 0, tf.zeros([0, 1])
        return rows, columns, tf.TensorShape([first, 2])[0], tf.ones(kept.shape)

    @agrees([-1, -2], [1, -2], [1, 2])
    def _(x):
        return x[x > 0].shape == [1], x[x > 0].shape != x[x < 0].shape, x.shape == x[x > 0].shape

    @agrees([1, 2], [6, 1])
    def _(x):
        wide, narrow = x[x > 0], x[x > 1]
        return (wide.shape if x[0] > 5 else narrow.shape)[0], tf.constant(narrow.shape.concatenate([1]))

    @agrees(0, 3)
    def _(count):
        grown, total = tf.zeros([1]), 0
        for _ in tf.range(count):
            total += grown.shape[-1]
            grown = tf.concat([grown, [1.0]], 0)
        return total


def test_the_size_of_a_last_batch_is_a_number():
    batches = tf.data.Dataset.range(5).batch(2)
    assert tf.stack(tf.function(lambda data: [x.shape[0] for x in data])(batches)).numpy().tolist() == [2, 2, 1]


def test_a_size_that_a_signature_leaves_open_is_the_runs():
    assert tf.function(lambda x: x.shape[0], [tf.TensorSpec([None])])(tf.ones([2])) == 2
    assert tf.function(lambda x: x.shape[0]).get_concrete_function(tf.TensorSpec([None]))(tf.ones([2])) == 2


def test_a_modular_power_of_a_staged_int():
    @agrees(3, -4)
    def _(x):
        return pow(int(x), 5, 7)
