"""`np.random` under `jit`, against plain NumPy from equal seeds: results, errors, and the state that is left.

One in AUTOGRAPH_RANDOM_STEP of the rows of the tables is run.
"""

import copy
import os
import pickle
import signal
import threading

import numpy as np
import pytest
import scipy.special
from numpy.random import Generator, RandomState

import autograph
from autograph.numpy import FUNCTIONS
from autograph.tracing.errors import STAGING_ERRORS

STEP = int(os.environ.get("AUTOGRAPH_RANDOM_STEP", "5"))
V, P, M = np.array([0.5, 1.5, 2.0]), np.array([0.125, 0.375, 0.5]), np.arange(12.0).reshape(4, 3)
NAN, INF = float("nan"), float("inf")

# For each method, some arguments. NumPy says which are errors.
IN_MACHINE_CODE = {
    "random": [(), (5,), ((2, 0),), (-1,), (None, np.float32), (3, "f"), (3, int)],
    "random_sample": [(), ((2, 3),)],
    "rand": [(), (2, 3)],
    "randn": [(), (3,), (-2,)],
    "standard_normal": [(), (3001,), (3, np.float32)],
    "standard_exponential": [(), (3001,), (3, np.float32), (None, "d", "inv"), (3, "f", "inv")],
    "uniform": [(), (0.1, 7), (V, 3.0), (-1, V, (2, 3)), (2.0, 1.0), (0.0, INF), (V, 3.0, 2)],
    "normal": [(), (1.0, 0.3, 5), (M, V), (0.0, -1.0), (0.0, -0.0), (0.0, NAN), (0.0, -V), (M, 1.0, 3)],
    "exponential": [(), (V,), (2.5, 4), (-1.0,)],
    "integers randint": [
        *[(10,), (1,), (-5, 5, 9), (0, 2**32, 5), (0, 2**32 + 1, 5), (3 * 2**30, None, 99), (3 * 2**61, None, 99)],
        *[(-(2**63), 2**63 - 1, 3), (0,), (5, 5), (5, 5, 0), (7, None, None, np.int32), (-9, 9, 7, np.int32)],
        *[(-128, 128, 9, np.int8), (3, 900, 5, np.uint16), (0, 2, 40, bool), (0, 2, None, bool), (0, 9, None, int)],
        *[(0, 257, 3, np.uint8), (-1, 5, 3, np.uint8), (1, 6, 30, np.int64, True), (0, 5, 3, float)],
    ],
    "choice": [(5,), (5, 4), (V,), (M, 2), (3, None, True, P), (V, (2, 9), True, P), (0,), (0, 0), (2.5,)]
    + [(3, 1, True, V), (2, 1, True, P), (2, 1, True, np.array([1.5, -0.5])), (M, 2, True, None, 1)],
    "permutation": [(9,), (0,), (V,), (M,), (M, 1), (np.zeros((3, 0)),)],
    "shuffle": [(np.arange(9),), (M,), (M, 1), (np.zeros((5, 0)),)],
    "poisson": [(), (30.0, 9), (V,), (-1.0,), (NAN,), (1e19,)],
    "gumbel laplace logistic": [(), (V, 2.0, (2, 3)), (0.0, -1.0)],
}
EITHER_WAY = {
    "beta f gamma lognormal wald": [(0.5, 2), (V, 3.0, (2, 3)), (1.0, 0.0), (-1.0, 1.0)],
    "chisquare pareto power rayleigh standard_gamma standard_t weibull zipf": [
        (2.5,),
        (V + 1, (2, 3)),
        (0.0,),
        (-1.0,),
    ],
    "geometric logseries": [(0.3,), (P,), (0.0,), (1.5,)],
    "binomial negative_binomial": [(9, 0.3), (40, P, (2, 3)), (3, 1.5)],
    "noncentral_chisquare vonmises": [(2.0, 1.0), (V, 1.0)],
    "hypergeometric noncentral_f": [(5, 6, 7), (5, 6, 7, 2)],
    "integers randint": [(0, np.array([3, 4, 5])), (2.5, 7.5), (np.uint64(9),)],
    "choice": [(9, 3, False), (V, 2, False, P), (3, 4, False), (9, 3, False, None, 0, False)],
    "triangular": [(0.0, 1.0, 3.0), (0.0, V, 3.0), (1.0, 0.0, 3.0)],
    "standard_cauchy": [(), (3,)],
    "multinomial": [(9, P), (9, P, 2), (9, V)],
    "dirichlet": [(V,), (V, (2, 2))],
    "multivariate_normal": [(V, np.eye(3)), (V, np.eye(3), 2), (V, M)],
    "multivariate_hypergeometric": [(np.array([3, 4, 5]), 6), (np.array([3, 4, 5]), 6, 2, "count")],
    "permuted": [(M,)],
    "seed": [(3,), (np.array([1, 2]),), (-1,)],
}


def state_of(generator):
    return pickle.dumps(
        generator.get_state(legacy=False) if type(generator) is RandomState else generator.bit_generator.state
    )


def outcome(function, *args):
    try:
        return function(*args)
    except STAGING_ERRORS:
        raise
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        return next(kind for kind in (TypeError, ValueError, OverflowError, IndexError) if isinstance(error, kind))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, (Generator, RandomState)):
        assert state_of(ours) == state_of(theirs)
    elif isinstance(theirs, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check(function, *args, calls=2, compiled=None):
    """Call it both ways on copies of the arguments, from equal states of the global generator."""
    compiled, sides = compiled or autograph.jit(function), []
    for each in (compiled, function):
        np.random.seed(7)
        given = copy.deepcopy(args)
        sides.append([[outcome(each, *given) for _ in range(calls)], given, copy.deepcopy(np.random.random.__self__)])
    assert_same(*sides)
    return compiled


def host_calls(compiled):
    return [each.name for traced in compiled._cache.traces for each in traced.program.executable.host_calls()]


def both_kinds(source=None):
    """With half of a 64-bit number in hand, and for the legacy one, half of a pair of Gaussians."""
    made = [Generator((source or np.random.PCG64)(1)), RandomState((source or np.random.MT19937)(1))]
    made[0].random(dtype=np.float32), made[1].randn(), made[1].randint(5)
    return made


def takes(kind, name, row):
    """Whether that kind of generator has the method, with so many parameters."""
    most = {"random": 1, "standard_normal": 1, "standard_exponential": 1, "permutation": 1, "shuffle": 1}
    return hasattr(kind, name) and (kind is Generator or len(row) <= most.get(name, 4))


def sampled(table):
    rows = [(name, row) for names, rows in table.items() for name in names.split() for row in rows]
    cases = [(kind, name, row) for kind in (Generator, RandomState) for name, row in rows if takes(kind, name, row)]
    return [pytest.param(*case, id=f"{case[0].__name__}.{case[1]}-{at}") for at, case in enumerate(cases)][::STEP]


def check_method(kind, name, row):
    def function(generator, *args):
        return getattr(generator, name)(*args)

    return check(function, both_kinds()[kind is RandomState], *row)


@pytest.mark.parametrize(("kind", "name", "row"), sampled(IN_MACHINE_CODE))
def test_a_method_draws_from_machine_code(kind, name, row):
    assert not host_calls(check_method(kind, name, row))


@pytest.mark.parametrize(("kind", "name", "row"), sampled(EITHER_WAY))
def test_another_method_draws_the_same(kind, name, row):
    check_method(kind, name, row)


def test_every_method_has_a_row():
    methods = {name for kind in (Generator, RandomState) for name in dir(kind) if vars(kind).get(name, 0) in FUNCTIONS}
    assert methods == {name for names in (*IN_MACHINE_CODE, *EITHER_WAY) for name in names.split()}


def mixture(generator, n):
    total, draw = 0.0, generator.integers if isinstance(generator, Generator) else generator.randint
    for i in range(n):
        total += generator.normal() + draw(i + 1) * generator.random()
        generator.exponential(), generator.permutation(3)  # Unused.
        if generator.random() < 0.3:
            total -= generator.uniform(-1, 1, 3).sum() > 0
            total += draw(2**40) + draw(0, 1000, 3).sum()
    return total


@pytest.mark.parametrize("source", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_a_loop_uses_the_stream_of_any_bit_generator(source, compiled=autograph.jit(mixture)):
    for generator in both_kinds(getattr(np.random, source)):
        check(mixture, generator, 5000, compiled=compiled)


def test_the_global_generator_is_drawn_from_in_order(backend):
    def walk(out):
        for i in range(len(out)):
            out[i] = np.random.rand() - np.random.rand() + np.random.randn()
            if i % 7 == 0:
                out[i] += np.random.binomial(4, 0.5) + np.random.standard_gamma(2.0)  # Python uses the cached Gaussian.
        return np.random.random(size=(2, len(out))), np.random.ranf(), np.random.randint(low=3, high=9)

    check(walk, np.zeros(99))


def test_an_exception_leaves_the_state_that_numpy_does(backend):
    def fill(generator, out, n):
        for i in range(n):
            out[i] = generator.random()

    def recover(generator, n):
        total = 0.0
        for i in range(n):
            try:
                total += generator.normal(0.0, generator.normal())
                total += generator.integers(i - 5) + generator.binomial(3, i / 30)
            except ValueError:
                total += generator.random()
        return total

    check(fill, np.random.default_rng(0), np.zeros(300), 400)
    check(recover, np.random.default_rng(0), 40)


def test_seeds_may_be_given_inside_and_at_run_time(backend):
    def seeded(seed, n):
        np.random.seed(seed)
        first, total = np.random.default_rng(seed), np.random.randn()
        for i in range(n):
            own = np.random.RandomState(seed + i)
            total += own.randn() + first.random() + Generator(np.random.PCG64([seed, i])).normal()
        return total, np.random.default_rng(5).random(3), np.random.default_rng(first).random()

    compiled = autograph.jit(seeded)
    for seed in (1, 2, -1):
        check(seeded, seed, 4, compiled=compiled)
    assert compiled.experimental_get_tracing_count() == 1


def test_a_new_generator_needs_no_new_trace():
    def draw(generator):
        return generator.random(), generator

    compiled = autograph.jit(draw)
    for seed in range(4):
        check(draw, np.random.default_rng(seed), compiled=compiled)
    assert compiled(generator := np.random.default_rng())[1] is generator
    assert compiled.experimental_get_tracing_count() == 1


def test_a_generator_may_be_an_attribute_or_a_variable_outside():
    class Model:
        def step(self):
            return self.generator.normal() + outer.random()

    model, compiled = Model(), autograph.jit(Model.step)
    for seed in range(8):
        model.generator, outer = np.random.default_rng(seed), RandomState(seed)
        ours = compiled(model), compiled(model)
        model.generator, outer = np.random.default_rng(seed), RandomState(seed)
        assert ours == (model.step(), model.step())
    assert compiled.experimental_get_tracing_count() <= 3


def test_many_generators_may_take_turns_and_share_a_state():
    def turns(generators, n):
        total = 0.0
        for _ in range(n):
            for generator in generators:
                total = total / 2 + generator.random()
        return total

    generators = [np.random.default_rng(seed) for seed in range(5)]
    check(turns, [*generators[:2], generators[0], Generator(generators[0].bit_generator)], 50)
    check(turns, generators, 50)


def test_loops_that_would_be_independent_but_for_their_draws_stay_in_order():
    def noisy(generator, x):
        for i in range(len(x)):
            for j in range(x.shape[1]):
                x[i, j] = np.exp(x[i, j] / 9) + generator.random()

    autograph.jit(noisy)(np.random.default_rng(0), x := np.zeros((600, 600)))
    np.testing.assert_array_equal(x, 1 + np.random.default_rng(0).random(x.shape))


def test_an_interrupted_call_lets_go_of_the_lock():
    @autograph.jit
    def until(generator, level):
        while generator.random() < level:
            pass

    generator = np.random.default_rng(0)
    until(generator, 0.5)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        until(generator, 2.0)
    other = threading.Thread(target=generator.random, daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()


def test_threads_share_out_one_stream():
    @autograph.jit
    def draws(generator, n):
        out = np.empty(n)
        for i in range(n):
            out[i] = generator.random()
        return out

    generator, parts, n = RandomState(0), [], 200_000
    draws(RandomState(1), n)
    jobs = [lambda: parts.extend(draws(generator, n) for _ in range(5))] * 2
    jobs.append(lambda: parts.extend(generator.random(n // 10) for _ in range(50)))
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.sort(RandomState(0).random(15 * n)))


def value_and_slope(function, at):
    @autograph.function
    def both(x):
        with autograph.GradientTape() as tape:
            tape.watch(x)
            y = autograph.convert_to_tensor(autograph.jit(function)(x), autograph.float64)
        return y, tape.gradient(y, x)

    return tuple(map(float, both(autograph.constant(at, autograph.float64))))


def test_a_gradient_draws_once_and_goes_through_location_and_scale(backend):
    def simulate(rate, generator):
        x = 1.0
        for _ in range(30):
            x = x * (1 + generator.normal(rate, rate)) + generator.exponential(rate) + generator.poisson(2.0)
        return x

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    value, slope = value_and_slope(lambda rate: simulate(rate, ours), 0.05)
    assert value == simulate(0.05, theirs) and state_of(ours) == state_of(theirs)
    above, below = (simulate(0.05 + step, np.random.default_rng(0)) for step in (1e-7, -1e-7))
    assert slope == pytest.approx((above - below) / 2e-7, rel=1e-6)


def test_a_missing_gradient_is_an_error_and_not_zero():
    with pytest.raises(NotImplementedError, match="gamma"):
        value_and_slope(lambda k: k + np.random.gamma(k), 2.0)


def test_an_export_refuses_a_draw(tmp_path):
    module = autograph.Module()
    module.f = autograph.function(autograph.jit(lambda: np.random.rand()), input_signature=[])
    with pytest.raises(Exception, match="numpy.random.uniform"):
        autograph.saved_model.save(module, tmp_path)


def test_a_list_is_shuffled_and_generators_are_told_apart(backend):
    def function(first, second, n):
        items = list(range(n))
        first.shuffle(items)
        return items, first is second, hasattr(first, "randint"), type(second) is Generator

    generator = np.random.default_rng(0)
    check(function, generator, np.random.default_rng(0), 9, compiled=check(function, generator, generator, 7))


def test_a_draw_fills_out(backend):
    def fill(generator, x):
        generator.random(out=x[0])
        generator.standard_gamma(2.0, out=x[1])
        return generator.standard_normal(out=np.empty((2, 3), np.float32), dtype=np.float32)

    check(fill, np.random.default_rng(0), M)
    with pytest.raises(STAGING_ERRORS, match="C's order"):
        autograph.jit(lambda generator, x: generator.random(out=x.T))(np.random.default_rng(0), M.copy())


def test_the_ziggurats_match_in_every_layer():
    check(lambda generator: (generator.normal(size=10**5), generator.exponential(size=10**5)), np.random.default_rng(0))


def kept(seed):
    generator = np.random.default_rng(seed)
    return generator.random(), generator


def replaced(seed):
    generator = np.random.default_rng(seed)
    while generator.random() < 0.9:
        generator = np.random.default_rng(generator.integers(100))
    return generator.random()


def copied(generator):
    return copy.deepcopy(generator).random(), generator.random()


def spawned(generator):
    return generator.spawn(1)[0].random()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "argument"),
    [(kept, 3), (replaced, 3), (copied, np.random.default_rng(0)), (spawned, np.random.default_rng(0))],
)
def test_other_uses_of_a_generator_fall_back(function, argument, fallback):
    with pytest.raises(STAGING_ERRORS):
        autograph.jit(function, strict=True)(argument)
    check(function, argument)


def test_a_scalar_call_of_a_compiled_ufunc_skips_python(backend):
    def total(n):
        result = 0.0
        for i in range(n):
            result += scipy.special.j0(i / 3) * scipy.special.jv(2, np.float32(i))
        return result

    assert not host_calls(check(total, 50))
