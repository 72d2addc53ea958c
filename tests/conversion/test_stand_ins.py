"""What stands for a value in a trace never passes for the value: not for a gap, a list, a view or an object."""

import collections
import copy
import dataclasses
import enum
import fractions
import types

import pytest
from oracle import agrees, refused

import autograph as tf


@dataclasses.dataclass
class Point:
    x: int


class Plain:
    shared = 1


class Forwarding:
    def __getattr__(self, name):
        return 7


def with_a_conditional(name, thing, n):
    if n > 1:
        setattr(thing, name, 2)
    return thing


def conditional_dict(n):
    table = {"a": 1}
    if n > 1:
        table["b"] = 2
    return table


@pytest.mark.parametrize(
    "pass_on",
    [lambda box: box.own, lambda box: [box.own, 1], lambda box: {"a": box.own}, lambda box: Point(box.own)],
    ids=["returned", "in_a_list", "in_a_dict", "to_a_constructor"],
)
def test_attribute_that_is_missing_raises_though_it_is_only_passed_on(pass_on):
    agrees(0, 3)(lambda n: pass_on(with_a_conditional("own", Plain(), n)))


def test_outer_variable_that_is_unbound_raises_though_it_is_only_passed_on():
    def subject(n):
        if n > 1:
            found = n

        def inner():
            return [found]

        return inner()

    assert tf.function(subject)(tf.constant(2)) == [2]
    with pytest.raises(NameError, match="found"):
        tf.function(subject)(tf.constant(0))


@pytest.mark.parametrize("name", ["own", "shared"])
def test_deleting_an_attribute_that_only_some_paths_set(name):
    @agrees(0, 3)
    def deleted(n):
        box = with_a_conditional(name, Plain(), n)
        if name == "own":
            del box.own
        else:
            del box.shared
        return box.shared


@pytest.mark.parametrize("look", [lambda box: vars(box), lambda box: dir(box), lambda box: box.__dict__])
def test_listing_attributes_of_which_one_may_hide_a_default_is_refused(look):
    refused(tf.errors.SymbolicValueError, "lists attributes")(
        lambda n: "shared" in look(with_a_conditional("shared", Plain(), n))
    )


@pytest.mark.parametrize("read", [lambda box: box.own, lambda box: hasattr(box, "own")])
def test_attribute_that_may_fall_back_on_getattr_is_refused(read):
    refused(tf.errors.MutationError, "__getattr__")(lambda n: read(with_a_conditional("own", Forwarding(), n)))


def test_class_of_a_number_or_an_object_that_a_tensor_decides():
    @agrees(0, 3)
    def classes(n):
        thing, number = Plain() if n > 1 else Point(1), int(n)
        match number:
            case tf.Tensor():
                return "a tensor"
        return thing.__class__.__name__, type(thing).__name__, number.__class__ is int, tf.is_tensor(number)


def test_choice_between_objects_is_handed_to_a_library():
    @agrees(1, 5)
    def share(n):
        return float(fractions.Fraction(3, 2) if n > 2 else fractions.Fraction(1, 2))


def test_copy_of_a_choice_between_objects_is_a_copy():
    @agrees(0, 3)
    def copies(n):
        first, second = Point(1), Point(2)
        chosen = first if n > 1 else second
        twin = copy.copy(chosen)
        twin.x += 10
        return first, second, twin, dataclasses.replace(chosen, x=5)


def test_state_machine_whose_first_state_is_its_class_default():
    State = enum.Enum("State", "IDLE ARMED FIRING")

    class Machine:
        state = State.IDLE

    @agrees([1, -1, 1], [1, 1, 1], [-1, -1, -1])
    def run(signals):
        machine = Machine()
        for signal in signals:
            match machine.state, bool(signal > 0):
                case State.IDLE, True:
                    machine.state = State.ARMED
                case State.ARMED, True:
                    machine.state = State.FIRING
        return machine.state.name


def test_patterns_inside_patterns():
    @agrees((3, 1), (2, 1), (-1, 7), (-1, 0))
    def kind(a, b):
        match Point(a) if a > 0 else None, [1, b]:
            case Point(x=3) as point, [_, last] if last > 0:
                return point.x + last
            case (Point(x=last), _) | (_, [last, 7]):
                return -last
        return 0


def test_pattern_for_an_attribute_that_may_be_missing_is_refused():
    @refused(tf.errors.SymbolicValueError, "only some paths set")
    def has_it(n):
        match with_a_conditional("own", types.SimpleNamespace(), n):
            case types.SimpleNamespace(own=_):
                return True


@pytest.mark.parametrize(
    "use",
    [
        lambda table: table.keys() & {"b"},
        lambda table: {"a", "b"} - table.keys(),
        lambda table: table.keys() >= {"b"},
        lambda table: table.items() ^ {("b", 2)},
        lambda table: {*table},
        lambda table: collections.Counter(a=5) | collections.Counter(table),
    ],
)
def test_set_operations_on_conditional_keys_are_refused(use):
    refused(tf.errors.SymbolicValueError)(lambda n: len(use(conditional_dict(n))))


def test_merging_conditional_keys_into_an_item_is_refused():
    @refused(tf.errors.SymbolicValueError, "update")
    def merge(n):
        tables = [{"b": 0}]
        tables[0] |= conditional_dict(n)


def test_dict_display_takes_each_part_in_turn():
    @agrees(1)
    def renamed(n):
        table = {"a": n}
        with pytest.raises(TypeError):
            _ = {**[("a", 1)]}
        return {**table, "b": table.pop("a")}


def test_dynamic_list_is_unpacked_at_any_depth():
    @agrees(0, 1, 2, 4)
    def parts(n):
        items = list(range(n))
        (first, *rest), other = items, 1
        return first, rest, other, [len(tail) for _, (_, *tail) in enumerate([items, [5]])]


def test_dynamic_list_is_not_taken_for_one_item():
    def head(first, *rest):
        return len(rest)

    def each(items):
        yield from items

    refused(tf.errors.SymbolicValueError, "parameters")(lambda n: head(*list(range(n))))
    refused(tf.errors.UnstageableError, "yield")(lambda n: sum(1 for _ in each(list(range(n)))))
    refused(tf.errors.SymbolicValueError, "comparing")(lambda n: range(n) == range(1))


@pytest.mark.parametrize("same", [lambda a, b: a is b, lambda a, b: a == b, lambda a, b: a in [b]])
def test_identity_of_the_items_of_a_dynamic_list_is_refused(same):
    class Body:
        def __init__(self, mass):
            self.mass = mass

    @refused(tf.errors.UnstageableError, "identity", "Body")
    def pairs(n):
        bodies = [Body(mass) for mass in range(n)]
        return sum(1 for a in bodies for b in bodies if same(a, b))


def test_attribute_that_may_be_its_classes_default_is_still_a_number():
    @agrees(0, 3)
    def repeated(n):
        count = with_a_conditional("shared", Plain(), n).shared
        return [0] * count, tf.range(5)[:count], round(count)


def test_list_is_extended_in_place_by_what_a_tensor_decides():
    @agrees(0, 3)
    def extended(n):
        items = [7]
        items += range(n)
        items += (item * 2 for item in range(n) if item != 1)
        return items


def test_class_pattern_needs_no_built_in_name():
    @agrees(1)
    def hidden(n):
        isinstance = 3
        match n:
            case tf.Tensor():
                return isinstance


def test_traceback_through_a_pattern_shows_no_generated_function():
    class Broken:
        size = property(lambda self: 1 / 0)

    def matched(n):
        match Broken():
            case Broken(size=1):
                return n

    with pytest.raises(ZeroDivisionError) as caught:
        tf.function(matched)(tf.constant(1))
    assert [entry.name for entry in caught.traceback[-2:]] == ["matched", "<lambda>"]


def test_objects_that_refer_to_each_other_are_rebound_in_a_branch_in_a_loop():
    @refused(tf.errors.MutationError, "lead back to it", case=3)
    def rebound(n):
        first = second = None
        for iteration in range(n):
            if iteration % 2 == 0:
                first, second = Point(iteration), Point(iteration + 1)
                first.other, second.other = second, first
            else:
                first, second = second, first
        return first.other.other.x
