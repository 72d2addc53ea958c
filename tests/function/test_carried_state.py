"""State that a function carries from call to call in Python: a ConcreteFunction goes on with it, and saving refuses."""

import warnings

import pytest

import autograph as tf

VECTOR = tf.TensorSpec([None])
INPUTS = [[1.0], [2.0, 3.0], [4.0], [5.0, 6.0, 7.0], [8.0], [9.0], [1.0, 2.0], [3.0]]


class Model(tf.Module):
    def __init__(self):
        self.gain, self.count, self.total, self.average, self.first = 2.0, 0, tf.constant(0.0), None, True
        self.window, self.table, self.log, self.mask, self.built = [0.0, 0.0], {}, [], None, False

    def counts(self, x):
        self.count += 1
        return x * self.gain * self.count

    def waits(self, x):
        self.count += 1
        return x * self.gain if self.count > 3 else x

    def sums(self, x):
        self.total = self.total + self.gain * tf.reduce_sum(x)
        return self.total

    def starts_with_none(self, x):
        mean = tf.reduce_mean(x) * self.gain
        self.average = mean if self.average is None else (self.average + mean) / 2
        return self.average

    def skips_the_first(self, x):
        was_first, self.first = self.first, False
        return x * 0 if was_first else x * self.gain

    def slides(self, x):
        self.window.append(x[0] * self.gain)
        return self.window.pop(0) + x

    def tallies(self, x):
        self.table["sum"] = self.table.get("sum", 0.0) + x[0] * self.gain
        return self.table["sum"]

    def asks_for_an_attribute(self, x):
        result = x * self.gain if hasattr(self, "seen") else x
        self.seen = True
        return result

    def remembers_a_size(self, x):
        self.average = self.average or x.shape[0]
        return x * self.gain * self.average

    def has_no_access_path(self, x):
        for name in ["total"]:
            setattr(self, name, getattr(self, name) + x[0])
        return getattr(self, name)

    def adds_keys(self, x):
        self.table[len(self.table)] = x
        return x * self.gain * len(self.table)

    def waits_for_its_cache(self, x):
        if self.mask is None:
            self.mask = tf.constant(self.gain)
            return x
        return x * self.mask

    def fills_a_list_once(self, x):
        if not self.log:
            self.log += [self.gain, tf.constant(3.0)]
        return x * self.log[0] + self.log[1]

    def uses_scratch(self, x):
        self.hidden, self.total = x * self.gain, x + 1
        return self.hidden + self.total

    def caches_a_constant(self, x):
        if not self.built:
            self.mask, self.built = tf.range(3.0) * self.gain, True
        return self.uses_scratch(x)[0] * self.mask

    def logs(self, x):
        self.log.append(x)
        self.last = x
        return x * self.gain


CARRIED = {
    "counts": "self.count",
    "waits": "self.count",
    "sums": "self.total",
    "starts_with_none": "self.average",
    "skips_the_first": "self.first",
    "slides": "self.window",
    "tallies": "self.table['sum']",
    "asks_for_an_attribute": "self.seen",
    "remembers_a_size": "self.average",
    "has_no_access_path": "self.total",
    "adds_keys": "self.table[0]",
    "waits_for_its_cache": "self.mask",
}
HARMLESS = ["uses_scratch", "caches_a_constant", "fills_a_list_once", "logs"]


@pytest.fixture(autouse=True)
def interpreter(request, monkeypatch):
    if "backend" not in request.fixturenames:
        monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def results(function):
    return [function(tf.constant(x)).numpy().tolist() for x in INPUTS]


def saveable(name):
    return type("Saveable", (Model,), {"run": tf.function(getattr(Model, name), input_signature=[VECTOR])})()


@pytest.mark.parametrize("name", [*CARRIED, *HARMLESS])
@pytest.mark.parametrize("gain", [2.0, 100.0], ids=["untouched", "changed_later"])
@pytest.mark.parametrize("nested", [False, True], ids=["outermost", "nested"])
@pytest.mark.filterwarnings("ignore:.*keeps changing")
def test_a_concrete_function_carries_what_it_writes_and_freezes_what_it_reads(name, gain, nested):
    model, plain = saveable(name), Model()
    concrete = model.run.get_concrete_function()
    model.gain = gain
    assert results(tf.function(lambda x: concrete(x)) if nested else concrete) == results(getattr(plain, name))
    assert (model.gain, model.count, len(model.log)) == (gain, plain.count, len(plain.log))


def test_a_counter_does_not_cost_a_trace_for_each_call_or_shape(backend, capsys):
    model = Model()

    @tf.function
    def counted(x):
        print("tracing")
        return model.counts(x)

    assert results(counted.get_concrete_function(VECTOR)) == results(Model().counts)
    assert capsys.readouterr().out.count("tracing") == 2


def test_a_write_before_a_failure_is_carried(backend):
    model = Model()

    @tf.function
    def pick(x):
        model.count += 1
        return x[2] * model.count

    concrete = pick.get_concrete_function(VECTOR)
    with pytest.raises(tf.errors.InvalidArgumentError):
        concrete(tf.ones([1]))
    assert float(concrete(tf.ones([3]))) == model.count == 2


def test_a_store_of_the_value_that_is_there_already_is_made_later():
    model = Model()

    @tf.function
    def reset():
        model.count = 0

    concrete = reset.get_concrete_function()
    for count in (0, 5, 0, 7):
        model.count = count
        concrete()
        assert model.count == 0


@pytest.mark.parametrize(("name", "label"), CARRIED.items())
@pytest.mark.filterwarnings("ignore:.*keeps changing")
def test_saving_carried_state_is_an_error(name, label, tmp_path):
    model = saveable(name)
    with pytest.raises(ValueError, match=r"tf\.Variable") as caught:
        tf.saved_model.save(model, tmp_path / "model")
    assert f"`{label}`" in str(caught.value)
    assert not (tmp_path / "model").exists()
    assert results(model.run) == results(getattr(Model(), name))


def test_state_that_one_saved_function_leaves_for_another_is_an_error(tmp_path):
    class Store(Model):
        @tf.function(input_signature=[tf.TensorSpec([])])
        def put(self, x):
            self.total = x

        @tf.function(input_signature=[])
        def get(self):
            return self.total

    with pytest.raises(ValueError, match=r"get\(\).*`self.total`"):
        tf.saved_model.save(Store(), tmp_path / "model")


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.parametrize("calls", [0, 2])
def test_writes_that_no_later_call_depends_on_can_be_saved(name, calls, tmp_path):
    model = saveable(name)
    for _ in range(calls):
        model.run([1.0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tf.saved_model.save(model, tmp_path / "model")
    assert results(tf.saved_model.load(tmp_path / "model").run) == results(getattr(Model(), name))
    assert [("self.log" in str(each.message), "self.last" in str(each.message)) for each in caught] == [
        (True, True)
    ] * (name == "logs")
