"""Python state that other threads and signal handlers change while a function is traced, or while it runs."""

import collections
import dataclasses
import signal
import threading

import pytest
from test_stop_flags import FOREVER, soon

import autograph as tf

ONE, THREE = tf.constant(1.0), tf.constant(3, tf.int64)
ticks = 0


class Meddler:
    """A thread that acts each time that a trace pauses for it."""

    def __init__(self, action):
        asked, done = threading.Lock(), threading.Lock()
        asked.acquire(), done.acquire()
        self.asked, self.done = asked, done
        self.thread = threading.Thread(target=self.serve, args=(action, calls := []), daemon=True)
        self.thread.start()
        Meddler.calls = calls.__len__

    def serve(self, action, calls):
        while self.asked.acquire():
            calls.append(action())
            self.done.release()

    def pause(self):
        with tf.init_scope():
            self.asked.release()
            self.done.acquire()


class Agent(tf.Module):
    def __init__(self):
        self.gain, self.steps, self.count, self.stop = 2.0, 0, 0, False
        self.inbox, self.queue, self.seen = [], collections.deque(), set()
        self.stats = {"loss": 0.0, "received": 0}

    def feed(self):
        global ticks
        ticks += 1
        self.count += 1
        self.stats["received"] += 1
        self.stats[f"key {self.count}"] = None
        self.inbox.append(self.count)
        self.queue.append(self.count)
        self.seen.add(self.count)


def straight(agent, meddler, x):
    meddler.pause()
    agent.steps += 1
    agent.stats["loss"] = x * agent.gain
    return x


def in_a_branch(agent, meddler, x):
    if x > 0:
        straight(agent, meddler, x)
    return x


def in_a_loop(agent, meddler, x):
    for _ in tf.range(1):
        straight(agent, meddler, x)
    return x


@pytest.mark.parametrize(
    ("act", "autograph"), [(straight, True), (straight, False), (in_a_branch, True), (in_a_loop, True)]
)
def test_a_trace_leaves_alone_what_its_code_cannot_write(act, autograph):
    agent, start = Agent(), ticks
    meddler, staged = Meddler(agent.feed), tf.function(act, autograph=autograph)
    for _ in range(4):
        staged(agent, meddler, ONE)
    fed = list(range(1, Meddler.calls() + 1))
    assert fed and type(agent.count) is int and agent.count == agent.stats["received"] == ticks - start == len(fed)
    assert agent.inbox == list(agent.queue) == sorted(agent.seen) == fed
    assert list(agent.stats) == ["loss", "received", *(f"key {count}" for count in fed)]
    assert agent.steps == 4 and agent.stats["loss"] == 2.0


@pytest.mark.parametrize(
    "read",
    [
        lambda agent: len(agent.inbox[-2:]),
        lambda agent: tf.size(tf.constant(agent.inbox)),
        lambda agent: (lambda inbox: len(inbox))(agent.inbox),
        lambda agent: sum(getattr(agent, name) for name in ["steps"]),
    ],
)
def test_what_the_trace_only_hands_on_is_left_to_the_thread_that_changes_it(read):
    agent = Agent()
    meddler = Meddler(agent.feed)

    @tf.function
    def step(x):
        if x > 0:
            meddler.pause()
            read(agent)

    for x in (-ONE, ONE, -ONE):
        step(x)
    assert agent.count > 0 and agent.inbox == list(range(1, agent.count + 1))


def push(items, item):
    items.append(item)


@pytest.mark.parametrize("name", ["inbox", "queue"])
@pytest.mark.parametrize("how", ["directly", "in a helper", "in a branch", "in a loop"])
def test_no_item_is_lost_or_repeated_when_a_thread_appends_to_the_same_list(name, how, fallback):
    agent = Agent()
    meddler, items = Meddler(agent.feed), getattr(agent, name)

    def directly(x):
        meddler.pause()
        items.append("ours")

    def in_a_helper(x):
        meddler.pause()
        push(items, "ours")

    def in_a_branch(x):
        if x > 0:
            in_a_helper(x)

    def in_a_loop(x):
        for _ in tf.range(1):
            directly(x)

    function = tf.function(locals()[how.replace(" ", "_")])
    with pytest.warns(tf.errors.FallbackWarning, match="and so does another thread"):
        for _ in range(3):
            function(ONE)
    assert list(items) == [1, "ours", 2, "ours", 3, "ours"]


def test_an_attribute_of_the_same_name_on_another_class_is_left_alone():
    class Counter:
        count = 0

        def step(self, meddler, x):
            if x > 0:
                meddler.pause()
                self.count += 1

    counter = Counter()
    counter.agent = agent = Agent()
    step, meddler = tf.function(counter.step), Meddler(agent.feed)
    step(meddler, -ONE)
    assert counter.count == 0 and agent.count == Meddler.calls() > 0


@pytest.mark.parametrize(
    ("read", "change", "after"),
    [
        (lambda agent: agent.gain, lambda agent: setattr(agent, "gain", 5.0), 5.0),
        (lambda agent: len(agent.inbox), lambda agent: agent.inbox or agent.inbox.append(1), 1.0),
        (lambda agent: agent.stats.get("loss"), lambda agent: agent.stats.update(loss=7.0), 7.0),
    ],
)
def test_a_change_to_what_the_trace_has_read_stays_and_is_seen_by_the_next_call(read, change, after):
    agent = Agent()
    meddler = Meddler(lambda: change(agent))

    @tf.function
    def scaled(x):
        x *= read(agent)
        meddler.pause()
        return x

    scaled(ONE)
    assert read(agent) == after and scaled(ONE) == after


@pytest.mark.filterwarnings("ignore:.*has been traced")
def test_a_changing_number_that_a_thread_reads_is_never_replaced_by_a_graph_tensor():
    agent, kinds = Agent(), set()
    meddler = Meddler(lambda: kinds.add(type(agent.gain)))

    @tf.function
    def scaled(x):
        meddler.pause()
        return x * agent.gain

    for agent.gain in map(float, range(10)):
        assert scaled(ONE) == agent.gain
    assert kinds == {float}


def test_what_a_signal_handler_sets_during_a_trace_is_kept_and_not_repeated():
    agent = Agent()

    @tf.function
    def step(x):
        with tf.init_scope():
            signal.raise_signal(signal.SIGUSR1)
        return x * agent.gain

    previous = signal.signal(signal.SIGUSR1, lambda *_: setattr(agent, "stop", True))
    try:
        step(ONE)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert agent.stop is True
    agent.stop = False
    step(ONE)
    assert agent.stop is False


def reflectively(agent, x):
    for name in ("steps", "count"):
        setattr(agent, name, getattr(agent, name) + 1)
    vars(agent)["inbox"].append(1)


def through_aliases(agent, x):
    inbox, add, tables = agent.inbox, agent.seen.add, [agent.stats]
    inbox += [1]
    add(len(inbox))
    tables[0]["received"] += 1
    agent.queue.rotate(1)


@pytest.mark.parametrize("autograph", [True, False])
@pytest.mark.parametrize("act", [reflectively, through_aliases])
def test_the_functions_own_writes_are_repeated_while_other_threads_live(act, autograph):
    plain, staged, function = Agent(), Agent(), tf.function(act, autograph=autograph)
    Meddler(None)
    for agent, call in ((plain, act), (staged, function)):
        agent.queue.extend("abc")
        for _ in range(4):
            call(agent, ONE)
    assert vars(staged) == vars(plain)


def test_a_loop_that_is_compiled_by_itself_keeps_its_writes_while_other_threads_live(fallback):
    Meddler(None)

    def doubled(x):
        total = x.numpy()
        for _ in tf.range(3):
            x += x
        return x + total

    staged = tf.function(doubled)
    with pytest.warns(tf.errors.FallbackWarning):
        assert [staged(ONE), staged(2 * ONE)] == [9, 18]


@dataclasses.dataclass
class Options:
    stop: bool = False


class Job:
    stop = False


def spin(should_stop, n):
    iterations = tf.constant(0, tf.int64)
    while iterations < n and not should_stop():
        iterations += 1
    return iterations


def flags():
    agent, job, late, state, cell = Agent(), Job(), Agent(), {}, [False]
    yield "agent.stop", lambda: agent.stop, lambda: setattr(agent, "stop", True)
    yield "job.stop", lambda: job.stop, lambda: setattr(job, "stop", True)
    yield "late.halt", lambda: hasattr(late, "halt"), lambda: setattr(late, "halt", True)
    yield r"state\['stop'\]", lambda: state.get("stop"), lambda: state.update(stop=True)
    yield "cell", lambda: cell[0], lambda: cell.__setitem__(0, True)
    start = ticks
    yield "ticks", lambda: ticks > start + 10**6, lambda: globals().update(ticks=ticks + 10**7)


@pytest.mark.parametrize("kind", range(6))
def test_a_python_flag_ends_the_call_with_an_error_that_names_it(kind, backend):
    name, should_stop, ask = list(flags())[kind]
    staged = tf.function(lambda n: spin(should_stop, n))
    assert staged(THREE) == staged(THREE) == 3
    with (
        soon(ask),
        pytest.raises(tf.errors.MutationError, match=rf"(?s)`{name}` has changed.*while iterations.*tf\.Variable"),
    ):
        staged(FOREVER)
    assert staged(FOREVER) == 0


def test_a_flag_in_an_argument_is_watched_through_a_decorated_callee():
    options, inner = Options(), tf.function(lambda options, n: spin(lambda: options.stop, n))
    outer = tf.function(lambda options, n: inner(options, n) + 1)
    assert outer(options, THREE) == 4
    with soon(lambda: setattr(options, "stop", True)), pytest.raises(tf.errors.MutationError, match=r"options\.stop"):
        outer(options, FOREVER)


def test_a_flag_that_the_function_resets_is_watched_though_it_was_left_set():
    agent = Agent()

    @tf.function
    def train(n):
        agent.stop = False
        return spin(lambda: agent.stop, n)

    for agent.stop in (True, False):
        train(THREE)
    for _ in range(2):
        with soon(lambda: setattr(agent, "stop", True)), pytest.raises(tf.errors.MutationError, match=r"agent\.stop"):
            train(FOREVER)
    assert agent.stop is True


def test_changes_that_the_loop_does_not_read_let_it_go_on():
    agent, stop = Agent(), tf.Variable(False)

    @tf.function
    def train(n):
        gain = agent.gain
        return spin(lambda: stop or agent.stats["loss"] > 1, n), gain

    def meddle():
        agent.feed()
        agent.gain = 3.0
        threading.Timer(0.25, stop.assign, [True]).start()

    train(THREE)
    with soon(meddle):
        assert train(FOREVER)[1] == 2.0
