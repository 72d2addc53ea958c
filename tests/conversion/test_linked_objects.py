"""Objects that refer back to themselves, in text and exceptions that the run makes."""

import pytest

import autograph as tf


class Port:
    def __init__(self, owner):
        self.owner = owner

    def __repr__(self):
        return f"Port({int(self.owner.ports[0].owner.value)})"


class Box:
    def __init__(self, value):
        self.value, self.ports = value, [Port(self), Port(self)]


def formats(x):
    box = Box(x + 1)
    if x < 0:
        raise ValueError("{} does not match {}".format(*box.ports))
    return x


def carries(x):
    box = Box(x + 1)
    if x < 0:
        raise ValueError(box.ports[1], box.ports)
    return x


@pytest.mark.parametrize("function", [formats, carries])
def test_an_exception_shows_linked_objects_with_the_values_of_the_run(function, backend):
    staged = tf.function(function)
    assert int(staged(tf.constant(2))) == 2
    with pytest.raises(ValueError, match=r"Port\(-4\)") as expected:
        function(tf.constant(-5))
    with pytest.raises(ValueError, match=r"Port\(-4\)") as caught:
        staged(tf.constant(-5))
    assert str(caught.value) == str(expected.value)


def test_print_shows_a_list_that_holds_itself(capsys):
    @tf.function
    def show(x):
        items = [int(x)]
        items.append(items)
        print(f"{items}")

    show(tf.constant(1)), show(tf.constant(2))
    assert capsys.readouterr().out == "[1, [...]]\n[2, [...]]\n"
