"""Running a program undecorated and compiled, and comparing all that it leaves behind."""

import numpy as np

import autograph as tf


def plain(value):
    """A value in Python's own types, so that `==` compares it."""
    if isinstance(value, (tf.Tensor, tf.Variable, np.ndarray)):
        return np.asarray(value).tolist()
    if isinstance(value, BaseException):
        return type(value).__name__, str(value).partition("\n")[0]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def outcome(function, arguments):
    try:
        return plain(function(*map(tf.constant, arguments if isinstance(arguments, tuple) else [arguments])))
    except (tf.errors.StagingError, tf.errors.SymbolicValueError):
        raise
    except Exception as error:
        return plain(error), plain(error.__cause__)


def agree(make, *calls, **options):
    """`make()` gives a function and then the state that it changes."""
    (function, *expected), (twin, *found) = _made(make), _made(make)
    compiled = tf.function(twin, **options)
    for arguments in (*calls, *calls):
        ours, theirs = (outcome(compiled, arguments), plain(found)), (outcome(function, arguments), plain(expected))
        assert ours == theirs, f"for {arguments}: {ours} is not {theirs}"


def agree_on(function, *calls, **options):
    """The same, for a function that changes no state."""
    agree(lambda: function, *calls, **options)


def _made(make):
    made = make()
    return made if isinstance(made, tuple) else (made,)
