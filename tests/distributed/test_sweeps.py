import inspect
import os
import re
import signal
import time

import numpy as np
import pytest

import autograph as tf

pytestmark = pytest.mark.usefixtures("cluster")


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_results_keep_their_order_and_small_items_share_tasks_and_a_trace(cluster, monkeypatch):
    from autograph.distribute import sweep

    batches, take = [], sweep._take
    monkeypatch.setattr(sweep, "_take", lambda *arguments: batches.append(take(*arguments)) or batches[-1])
    results = tf.distribute.map(tf.function(collatz), range(1, 600))
    assert [int(steps) for steps in results] == [collatz(n) for n in range(1, 600)]
    assert len(batches) < 100
    assert len({call.payload for batch in batches for call in batch}) == 1


def test_structures_captures_variables_and_several_iterables():
    table, scale = tf.constant(np.arange(50_000.0)), tf.Variable(2.0, dtype=tf.float64)

    @tf.function
    def look_up(item, shift):
        return {"value": table[item["at"]] * scale + shift, "more": (item["at"], None)}

    items, shifts = [{"at": tf.constant(at)} for at in (3, 49_999)], [0.1, 0.2]
    for value in (2.0, 3.0):
        scale.assign(value)
        for result, item, shift in zip(tf.distribute.map(look_up, items, shifts), items, shifts):
            assert float(result["value"]) == pytest.approx(int(item["at"]) * value + shift, rel=1e-14)
            assert result["more"] == (item["at"], None)
    assert tf.distribute.map(look_up, [], []) == []


def test_numbers_that_python_needs_are_traced_one_by_one():
    names = {0.5: 1, 1.5: 2}
    assert [int(x) for x in tf.distribute.map(tf.function(lambda key: names[key]), [1.5, 0.5])] == [2, 1]


@pytest.mark.parametrize("seed", [None, 3])
def test_items_draw_different_numbers_and_a_seed_repeats_them(seed):
    draw = tf.function(lambda _: tf.random.uniform([], seed=seed))

    def sweep():
        tf.random.set_seed(1)
        return [float(x) for _ in range(2) for x in tf.distribute.map(draw, range(10))]

    first = sweep()
    assert len(set(first)) == 20
    assert sweep() == first


def test_what_is_in_flight_is_bounded():
    drawn = []

    def inputs():
        for item in range(6):
            drawn.append(time.time())
            yield item

    def slowly(item):
        time.sleep(0.26)
        return np.float64(time.time())

    ended = tf.distribute.map(lambda item: tf.numpy_function(slowly, [item], tf.float64), inputs(), workers=2)
    assert all(sum(float(end) > start for end in ended[:item]) < 2 for item, start in enumerate(drawn))


def test_prints_come_in_order_and_a_terminal_gets_a_bar(capsys, monkeypatch):
    @tf.function
    def report(n):
        print("item", n)
        return n

    tf.distribute.map(report, range(3))
    assert re.findall(r"item \d", capsys.readouterr().out) == ["item 0", "item 1", "item 2"]
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    tf.distribute.map(report, range(3))
    assert "#] 3/3" in capsys.readouterr().err


def test_an_exception_keeps_its_type_and_line():
    class TooBig(Exception):
        pass

    @tf.function
    def check(n):
        if n > 4:
            raise TooBig(n)
        return tf.range(3)[n]

    first = inspect.getsourcelines(check.python_function)[1]
    with pytest.raises(TooBig) as caught:
        tf.distribute.map(check, [0, 7, 1, 8])
    assert caught.value.args == (7,) and f"line {first + 3}" in caught.value.__notes__[0]
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"(?s)out of bounds.*line {first + 4}"):
        tf.distribute.map(check, [0, 4])


def test_writes_that_would_be_lost_are_refused():
    total, log = tf.Variable(0, name="total"), []
    with pytest.raises(ValueError, match="changes the Variables .'total'"):
        tf.distribute.map(lambda n: total.assign_add(n), [1])
    with pytest.raises(ValueError, match="changes Python objects"):
        tf.distribute.map(lambda n: log.append(n), [1])
    with pytest.raises(TypeError, match="uses a Variable"):
        tf.distribute.map(lambda n: tf.numpy_function(lambda: total.assign_add(1), [], []), [1])
    with pytest.raises(ValueError, match="positive"):
        tf.distribute.map(collatz, [1], workers=0)


def test_a_killed_worker_loses_and_repeats_no_result(tmp_path):
    marker = tmp_path / "killed"

    def die_once(n):
        if n == 25 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    results = tf.distribute.map(lambda n: tf.numpy_function(die_once, [n], tf.int32) * 2, np.arange(50, dtype="i4"))
    assert marker.exists()
    assert [int(x) for x in results] == list(range(0, 100, 2))
