"""Random numbers follow their distributions, and depend only on the seed and on how many have been drawn."""

import pickle

import numpy as np
import pytest
from scipy import stats

import autograph as tf
from autograph.runtime import ops

COUNT, SEED = 4000, [3, 4]


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(1)


def test_the_hash_is_threefry():
    # The known answer for a zero key and counter, from the generator's reference implementation.
    (bits,) = ops.threefry.run([np.array(0, "uint64")] * 2, {})
    assert int(bits) == 0x99BA4EFE_6B200159


CONTINUOUS = {
    "uniform": (lambda dtype: tf.random.uniform([COUNT], -1, 3, dtype), stats.uniform(-1, 4)),
    "normal": (lambda dtype: tf.random.normal([COUNT], 1, 2, dtype), stats.norm(1, 2)),
    "truncated": (lambda dtype: tf.random.truncated_normal([COUNT], 1, 2, dtype), stats.truncnorm(-2, 2, 1, 2)),
    "gamma": (lambda dtype: tf.random.gamma([COUNT], 2.5, 2, dtype), stats.gamma(2.5, scale=0.5)),
    "small gamma": (lambda dtype: tf.random.stateless_gamma([COUNT], SEED, 0.5, dtype=dtype), stats.gamma(0.5)),
    "stateless uniform": (lambda dtype: tf.random.stateless_uniform([COUNT], SEED, dtype=dtype), stats.uniform()),
    "stateless normal": (lambda dtype: tf.random.stateless_normal([COUNT], SEED, dtype=dtype), stats.norm()),
    "generator": (lambda dtype: tf.random.Generator.from_seed(5).normal([COUNT], dtype=dtype), stats.norm()),
}


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64], ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name, dtype):
    draw, distribution = CONTINUOUS[name]
    samples = draw(dtype)
    assert samples.dtype is dtype and stats.kstest(samples.numpy().astype("float64"), distribution.cdf).pvalue > 0.001


LOGITS = np.append(np.log([0.2, 0.5, 0.3]) + 500, -np.inf)[None]
CLASSES = stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3]))
DISCRETE = {
    "integers": (lambda: tf.random.uniform([COUNT], -3, 4, tf.int32), stats.randint(-3, 4)),
    "small poisson": (lambda: tf.random.poisson([COUNT], 2.5), stats.poisson(2.5)),
    "large poisson": (lambda: tf.random.stateless_poisson([COUNT], SEED, 40.0), stats.poisson(40)),
    "categorical": (lambda: tf.random.categorical(LOGITS, COUNT)[0], CLASSES),
    "stateless categorical": (lambda: tf.random.stateless_categorical(LOGITS, COUNT, SEED)[0], CLASSES),
    "dropout": (lambda: tf.nn.dropout(tf.fill([COUNT], 0.75), 0.25), stats.bernoulli(0.75)),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distributions(name):
    draw, distribution = DISCRETE[name]
    values, counts = np.unique(draw().numpy(), return_counts=True)
    assert distribution.pmf(values).all()
    assert np.abs(counts.cumsum() / COUNT - distribution.cdf(values)).max() < 1.95 / np.sqrt(COUNT)


def test_parameters_add_their_axes_last():
    assert tf.random.gamma([5], [1.0, 2.0], [[1.0], [2.0], [3.0]]).shape == (5, 3, 2)
    assert tf.random.poisson([5], [0.0, 1e6]).numpy().round(-4).tolist() == [[0, 1e6]] * 5


def test_shuffle_permutes_rows():
    rows = np.arange(40).reshape(20, 2)
    shuffled = tf.random.shuffle(rows).numpy().tolist()
    assert shuffled != rows.tolist() == sorted(shuffled)


DRAWS = {
    "uniform": lambda: [tf.random.uniform([]), tf.random.uniform([3, 7], 0, 1000, tf.int64)],
    "normal": lambda: [tf.random.normal([70_001]), tf.random.truncated_normal([33], dtype=tf.float64)],
    "rejection": lambda: [tf.random.gamma([9], [0.3, 4.0]), tf.random.poisson([9], [2.0, 50.0])],
    "choice": lambda: [tf.random.categorical(LOGITS, 20), tf.random.shuffle(tf.range(20))],
    "op seed": lambda: [tf.random.uniform([5], seed=7), tf.nn.dropout(tf.ones([4, 50]), 0.5, [None, 50], seed=8)],
}


@pytest.mark.parametrize("name", DRAWS)
def test_compiled_code_draws_what_eager_code_does_and_set_seed_restarts_it(name, backend):
    compiled = tf.function(DRAWS[name])
    expected = [*DRAWS[name](), *DRAWS[name]()]
    assert not np.array_equal(expected[0], expected[2])
    for _ in range(2):
        tf.random.set_seed(1)
        for got, wanted in zip([*compiled(), *compiled()], expected):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    assert backend == "interpreter" or not compiled.get_concrete_function().host_calls()


def test_an_ops_own_seed_is_untouched_by_other_draws():
    first = tf.random.uniform([3], seed=7)
    tf.random.set_seed(1)
    tf.random.uniform([3])
    assert tf.reduce_all(tf.random.uniform([3], seed=7) == first)
    tf.random.set_seed(2)
    assert not tf.reduce_any(tf.random.uniform([3], seed=7) == first)


def test_generators_can_be_reset_copied_and_split(backend):
    generator = tf.random.Generator.from_seed(2**80)
    draw = tf.function(lambda: generator.uniform([4]))
    first, state, twin = draw(), generator.state.numpy(), pickle.loads(pickle.dumps(generator))
    second = draw()
    assert tf.reduce_all(second != first)
    for other in (twin, tf.random.Generator.from_state(state)):
        assert tf.reduce_all(other.uniform([4]) == second)
    generator.reset_from_seed(2**80)
    assert tf.reduce_all(draw() == first)
    others = [*generator.split(2), tf.random.Generator.from_non_deterministic_state(), tf.random.get_global_generator()]
    assert len({int(each.uniform_full_int([])) for each in [generator, *others]}) == 5


def test_derived_seeds_give_unrelated_streams():
    seeds = [SEED, *tf.random.split(SEED, 3), tf.random.fold_in(SEED, 0), tf.random.fold_in(SEED, 1)]
    streams = [tf.random.stateless_normal([COUNT], seed) for seed in seeds]
    np.testing.assert_allclose(np.corrcoef(streams), np.eye(len(seeds)), atol=0.06)


def test_a_gamma_sample_moves_with_its_shape_at_a_fixed_quantile(backend):
    @tf.function
    def sample(alpha):
        with tf.GradientTape() as tape:
            tape.watch(alpha)
            x = tf.random.gamma([], alpha, dtype=tf.float64)
        return x, tape.gradient(x, alpha)

    alpha = np.array([0.3, 1, 7, 200])
    x, slope = sample(alpha)
    ahead, behind = (stats.gamma(alpha + step).ppf(stats.gamma(alpha).cdf(x)) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-5, rtol=1e-5)


@pytest.mark.parametrize("decorate", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_a_gamma_sample_has_a_second_derivative(decorate):
    def sample(alpha):
        with tf.GradientTape() as outer:
            outer.watch(alpha)
            with tf.GradientTape() as inner:
                inner.watch(alpha)
                x = tf.random.stateless_gamma([3], [1, 2], alpha, dtype=tf.float64)
            slope = inner.gradient(x, alpha)
        return x, outer.gradient(slope, alpha)

    alpha = np.array([0.3, 1, 7])
    x, curvature = (result.numpy() for result in decorate(sample)(tf.constant(alpha)))
    ahead, behind = (stats.gamma(alpha + step).ppf(stats.gamma(alpha).cdf(x)) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(curvature, (ahead - 2 * x + behind) / 1e-8, rtol=1e-3, atol=1e-5)
