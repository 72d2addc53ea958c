"""Every call makes the function's changes to Python's objects."""

import collections
import functools
import itertools
import queue
import types
import weakref

import numpy as np
from scenarios import ONE, Box, scenario, scenario_in_python

import autograph as tf


@scenario
def test_value_that_was_already_there(decorate):
    box = Box(ready=True, k=ONE)

    @decorate
    def f(x):
        box.ready, box.k = True, ONE
        return x

    for _ in range(3):
        yield f(ONE), box.ready, box.k
        box.ready, box.k = False, ONE * 2


@scenario
def test_store_under_a_tensor_condition(decorate):
    box = Box(best=0.0, found=False, label="none")

    @decorate
    def f(x):
        if x > 0:
            box.best, box.found, box.label = 5.0, True, "some"

    for x, reset in itertools.product((-1.0, 1.0, -1.0), (None, 2.0)):
        if reset:
            box.best, box.found, box.label = reset, False, "reset"
        f(tf.constant(x))
        yield box.best, box.found, box.label


@scenario
def test_keys_that_a_tensor_decides(decorate):
    box = Box()

    @decorate
    def f(x):
        table, made = {"x": x}, Box()
        if x > 0:
            table["positive"] = made.positive = box.positive = x
        box.table, box.made = dict(table), made
        return table

    for x in (-1.0, 1.0, -1.0):
        yield f(tf.constant(x)), box.table, vars(box.made), hasattr(box, "positive")


@scenario
def test_attributes_made_and_deleted(decorate):
    box = Box()

    @decorate
    def f(x):
        if hasattr(box, "last"):
            del box.last
        else:
            box.last = x

    for step in range(5):
        f(ONE * step)
        yield vars(box)


@scenario
def test_counters_of_every_kind(decorate):
    total, counts, table, box = 0, [0, 0.5], collections.Counter(), Box(n=0, rate=1.0, pair=(0, 0))

    @decorate
    def f(x):
        nonlocal total
        total += 2
        counts[0] += 1
        table["calls"] += 1
        box.n = box.n + 1
        box.rate *= 0.5
        box.before, box.pair = box.pair, (box.pair[0] + 1, box.n)
        return x * total if box.n % 3 == 0 else x * counts[0] * box.rate

    for _ in range(9):
        yield f(ONE), total, counts, table, vars(box), type(box.n).__name__, type(box.rate).__name__


@scenario
def test_counter_whose_value_python_needs(decorate):
    box, names = Box(i=0, calls=0, text=""), {0: "a", 1: "bb", 2: "ccc"}

    @decorate
    def f(x):
        box.i = (box.i + 1) % 3
        box.calls += 1
        return x * len(names[box.i]) + box.calls

    for _ in range(9):
        yield f(ONE), box.i, box.calls


@scenario
def test_counter_put_into_text(decorate):
    box = Box(n=0)

    @decorate
    def f(x):
        box.n += 1
        box.a, box.b, box.c, box.d = f"{box.n:03}", "%s!" % box.n, "{}?".format(box.n), str(box.n)  # noqa: UP031, UP032
        return x

    for _ in range(5):
        f(ONE)
        yield vars(box)


@scenario
def test_counter_that_outgrows_64_bits(decorate):
    box = Box(n=1)

    @decorate
    def f(x):
        box.n *= 1_000_003
        return x + box.n % 7

    for _ in range(7):
        yield f(ONE), box.n


@scenario
def test_counter_that_decides_an_outside_effect(decorate):
    box, outbox = Box(n=0), queue.SimpleQueue()

    @decorate
    def f(x):
        box.n += 1
        if box.n % 4 == 0:
            outbox.put("tick")
        return x

    for _ in range(9):
        f(ONE)
        yield outbox.qsize()


@scenario_in_python
def test_counter_used_under_a_handler_for_everything(decorate):
    box, numbers = Box(n=0), iter(range(20))

    @decorate
    def f(x):
        box.n += 1
        try:
            return x * next(numbers) if box.n > 1 else x
        except BaseException:
            return -x

    yield [f(ONE) for _ in range(4)]


@scenario
def test_lists_appended_to(decorate):
    box = Box(all=[], large=[0.0], steps=[7], log=collections.defaultdict(list), last=collections.deque(maxlen=2))

    @decorate
    def f(x, n):
        box.all.append((x, "tag"))
        box.log["x"].append(x)
        box.last.append(x)
        if x > 1:
            box.large.append(x)
        for i in tf.range(n):
            box.steps.append(i)

    for step in range(6):
        f(ONE * step, tf.constant(step % 3))
        yield vars(box)
        if step == 3:
            box.all.clear()
            box.large = [9.0]


@scenario
def test_list_appended_to_and_read(decorate):
    history = []
    alias = Box(same=history)

    @decorate
    def f(x):
        history.append(x)
        return tf.add_n(alias.same)

    for step in range(4):
        yield f(ONE * step)


@scenario
def test_sliding_window(decorate):
    window = [ONE * 0, ONE * 0]

    @decorate
    def f(x):
        window.append(x)
        return window.pop(0)

    for step in range(5):
        yield f(ONE * step), window


@scenario
def test_state_rebuilt_by_each_call(decorate):
    Pair = collections.namedtuple("Pair", "h c")
    box = Box(pair=Pair(ONE, ONE), table={"m": ONE}, thing=Box(v=ONE))

    @decorate
    def f(x):
        box.pair = Pair(box.pair.c + x, box.pair.h)
        box.table = {"m": box.table["m"] * 2}
        box.thing = Box(v=box.thing.v + x)

    kept = []
    for step in range(5):
        f(ONE * step)
        kept.append((box.table, box.thing))
        yield box.pair, [(table, thing.v) for table, thing in kept]


@scenario
def test_buffers_swapped(decorate):
    front, back = [ONE], [ONE * 2]
    box = Box(front=front, back=back)

    @decorate
    def f(x):
        box.front, box.back = box.back, box.front
        box.front[0] = box.back[0] + x

    for step in range(5):
        f(ONE * step)
        yield front, back, box.front is front


@scenario
def test_new_objects_are_never_shared(decorate):
    box = Box()

    @decorate
    def f(x):
        count = 0

        def tick():
            nonlocal count
            count += 1
            return x * count

        box.seen, box.array, box.items = set(), np.zeros(2), []
        box.again, box.tick = box.items, tick
        box.made = Box(x=x)
        return box.made

    for step in range(3):
        made = f(ONE * step)
        yield len(box.seen), box.array, box.items, box.again is box.items, box.tick(), box.tick()
        yield made is box.made, made.x
        box.seen.add(1), box.items.append(1), box.array.fill(1)


@scenario_in_python
def test_new_iterators_and_generators_of_numbers_are_never_shared(decorate):
    box = Box()
    for make, use in [(lambda: iter("ab"), next), (lambda: np.random.default_rng(1), lambda made: made.random())]:
        f = decorate(lambda: setattr(box, "made", make()))
        yield [(f(), use(box.made)) for _ in range(3)]


@scenario
def test_sets_and_arrays_written(decorate):
    seen, small = set(), np.zeros(2)

    @decorate
    def f(x):
        seen.add(len(seen))
        small[0] += 1
        return x

    for _ in range(3):
        f(ONE)
        yield seen, small


@scenario
def test_dict_reordered(decorate):
    recent = collections.OrderedDict(a=1.0, b=2.0, c=3.0)

    @decorate
    def f(x):
        recent.move_to_end(next(iter(recent)))
        return x

    for _ in range(4):
        f(ONE)
        yield recent


@scenario
def test_cached_property_of_a_tensor(decorate):
    class Table:
        @functools.cached_property
        def values(self):
            return tf.range(3.0) * 2

    table = Table()
    f = decorate(lambda x: x * table.values)
    yield f(ONE), f(ONE), table.values


@scenario
def test_two_functions_share_state(decorate):
    box = Box(total=ONE, n=0)

    @decorate
    def add(x):
        box.total += x
        box.n += 1

    @decorate
    def twice(x):
        add(x)
        add(box.total)
        return box.total * box.n

    for step in range(5):
        yield add(ONE), twice(ONE * step), box.total, box.n


@scenario
def test_object_that_is_reached_only_indirectly(decorate):
    class Counter:
        count = 0

        def add(self):
            self.count += 1

    def adding(holder, add):
        @decorate
        def f(x):
            add(holder)
            if x > 1:
                add(holder)
            return x

        return f

    for hold, add in [
        (weakref.proxy, lambda proxy: proxy.add()),
        (lambda counter: weakref.WeakMethod(counter.add), lambda method: method()()),
        (lambda counter: {"a": counter}.values(), lambda view: [each.add() for each in view]),
        (lambda counter: types.MappingProxyType({"a": counter}), lambda table: table["a"].add()),
        (lambda counter: {counter: "a"}, lambda table: [key.add() for key in table]),
    ]:
        counter = Counter()
        f = adding(hold(counter), add)
        for x in (ONE, ONE * 2, ONE, ONE * 2):
            yield f(x), counter.count


@scenario
def test_an_object_that_only_a_tuple_key_leads_to(decorate):
    weights = {(Box(visits=0), "edge"): 2.0}

    @decorate
    def f(x):
        for (node, _), weight in weights.items():
            node.visits += 1
            x *= weight
        return x

    yield [(f(ONE), next(iter(weights))[0].visits) for _ in range(3)]
