"""Runs the conformance programs with every outermost call of a decorated function made somewhere else.

A *carrier* takes a ConcreteFunction, whose arguments are tensors called `input_0`, `input_1` and so on and whose result
is a dict of `output_0`, `output_1` and so on, and the Module that holds its Variables in the list `state`. It returns a
function of the input tensors and those Variables, which gives the outputs and updates the Variables. `through_arrays`
makes one from a function of arrays.

The programs run under whichever library `casekit` imports, so the same harness can carry TensorFlow's functions to us.
"""

import contextlib
import dataclasses
import importlib.util
import json
import pathlib
import sys

import numpy as np

CASES = pathlib.Path(__file__).parents[1] / "conformance" / "cases"
_RANDOM_STATE = "StateVar:0"  # It belongs to the process, and does not travel.


def _imported(name, filename):
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, CASES / filename)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


casekit = _imported("casekit", "casekit.py")
runner = _imported("conformance_runner", "run.py")
tf = casekit.tf

PROGRAMS = {
    name: path
    for path in sorted(CASES.glob("programs/*.py"))
    for name, case in vars(runner.load(path)).items()
    if isinstance(case, casekit.Case)
}


def judge(name, carrier):
    """The verdict on a program, which is "ok" if it gave the recorded answers, and what went wrong."""
    path, calls = PROGRAMS[name], []
    with intercepted(carrier, calls):
        case = getattr(runner.load(path), name)
        recorded = json.loads(path.with_suffix(".json").read_text())[name]
        # The conformance tests may have imported `casekit` anew since, and the case was loaded with that one.
        verdict = runner.judge(case, lambda: recorded, sys.modules["casekit"], verbose=True)
    return verdict if calls or verdict[0] != "ok" else ("error", "no call was carried")


@contextlib.contextmanager
def intercepted(carrier, calls):
    """Make `tf.function` give functions whose outermost calls go through the carrier."""
    real = tf.function

    def function(python_function=None, **options):
        if python_function is None:
            return lambda python_function: function(python_function, **options)
        decorated, carried = real(python_function, **options), {}

        def call(*args, **kwargs):
            bound, instance = decorated, None
            if args and isinstance(args[0], tf.Module) and "self" in python_function.__code__.co_varnames[:1]:
                bound, instance, args = decorated.__get__(args[0], type(args[0])), args[0], args[1:]
            if not tf.executing_eagerly():
                return bound(*args, **kwargs)
            calls.append(python_function)
            leaves = tf.nest.flatten((args, kwargs))
            key = (
                _Same(instance),
                *[_spec(leaf) if tf.is_tensor(leaf) else _Same(leaf) for leaf in leaves],
            )
            if key not in carried:
                carried[key] = _carry(real, bound, (args, kwargs), carrier)
            return carried[key]([leaf for leaf in leaves if tf.is_tensor(leaf)])

        return call

    tf.function = function
    try:
        yield
    finally:
        tf.function = real


def _spec(tensor):
    return tensor.dtype.name, tuple(tensor.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class _Same:
    value: object

    def __eq__(self, other):
        return isinstance(other, _Same) and self.value is other.value

    def __hash__(self):
        return id(self.value)


def _carry(decorate, function, arguments, carrier):
    leaves = tf.nest.flatten(arguments)
    specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{n}") for n, x in enumerate(filter(tf.is_tensor, leaves))]

    def of_tensors(*tensors):
        remaining = iter(tensors)
        args, kwargs = tf.nest.pack_sequence_as(arguments, [next(remaining) if tf.is_tensor(x) else x for x in leaves])
        return function(*args, **kwargs)

    nested = decorate(of_tensors, autograph=False).get_concrete_function(*specs)

    kept = [leaf is not None for leaf in tf.nest.flatten(nested.structured_outputs)]

    def flat(*tensors):
        outputs = [leaf for leaf, is_kept in zip(tf.nest.flatten(nested(*tensors)), kept, strict=True) if is_kept]
        return {f"output_{position}": leaf for position, leaf in enumerate(outputs)}

    concrete, module = decorate(flat, autograph=False).get_concrete_function(*specs), tf.Module()
    module.state = [variable for variable in concrete.variables if variable.name != _RANDOM_STATE]
    run = carrier(concrete, module)

    def call(tensors):
        outputs = iter(run(tensors, list(module.state)))
        return tf.nest.map_structure(lambda leaf: None if leaf is None else next(outputs), nested.structured_outputs)

    return call


def through_arrays(run):
    """A carried function, from one that maps the inputs' and the Variables' arrays to the outputs' and the new ones."""

    def call(tensors, variables):
        outputs, values = run([np.asarray(x.numpy()) for x in tensors], [np.asarray(v.numpy()) for v in variables])
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return [tf.constant(output) for output in outputs]

    return call


def through_saved_model(folder, other=tf):
    """The carrier that saves with this library and loads with another, or the same, which also differentiates."""

    def carrier(concrete, module):
        path = str(folder / f"model_{len(list(folder.iterdir()))}")
        tf.saved_model.save(module, path, signatures=concrete)
        loaded = other.saved_model.load(path)
        state = list(getattr(loaded, "state", ()))

        def apply(inputs, values):
            for variable, value in zip(state, values, strict=True):
                variable.assign(value)
            outputs = loaded.signatures["serving_default"](**{f"input_{n}": x for n, x in enumerate(inputs)})
            return [outputs[f"output_{n}"] for n in range(len(outputs))]

        def run(inputs, values):
            outputs = apply(map(other.constant, inputs), values)
            return [output.numpy() for output in outputs], [variable.numpy() for variable in state]

        def call(tensors, variables):
            if other is tf and not variables:
                return apply(tensors, [])
            operands = [tf.convert_to_tensor(x) for x in (*tensors, *variables)]
            outputs = through_arrays(run)(tensors, variables)

            def gradient(*upstreams):
                inputs = [other.constant(x.numpy()) for x in operands[: len(tensors)]]
                with other.GradientTape() as tape:
                    tape.watch([x for x in inputs if x.dtype.is_floating])
                    again = apply(inputs, [x.numpy() for x in operands[len(tensors) :]])
                found = tape.gradient(again, inputs + state, [other.constant(x.numpy()) for x in upstreams])
                return [None if each is None else tf.constant(each.numpy()) for each in found]

            return tf.custom_gradient(lambda *operands: (outputs, gradient))(*operands)

        return call

    return carrier
