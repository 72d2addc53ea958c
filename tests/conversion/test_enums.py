"""Enum members that a tensor chooses."""

import enum

from oracle import agrees, refused

import autograph as tf


class Column(enum.IntEnum):
    X = 0
    Y = 1
    Z = 2


class Move(enum.Enum):
    STAY = (0, 0)
    UP = (0, 1)
    ALSO_UP = (0, 1)


def test_a_member_is_looked_up_by_a_tensor_or_by_a_number_that_one_decides(backend):
    @agrees(0, 1, 2, 3, -1)
    def names(code):
        return Column(code).name, Column(value=2 - int(code)).value, Move((0, code % 2)).name


def test_a_chosen_member_of_an_int_enum_is_an_index():
    @agrees([5, 6, 7], [1, 2, 3], [9, 0, 0])
    def picked(row):
        column = Column.X if row[0] > 5 else Column.Y if row[0] > 1 else Column.Z
        table = tf.stack([row, row * 2])
        return row[column], row[column:], table[1, column], row.at[column].set(-1), [10, 20, 30][column], row * column


def test_an_enum_that_makes_members_is_refused():
    access = enum.Flag("Access", "READ WRITE")

    @refused(tf.errors.SymbolicValueError, "_missing_")
    def combined(code):
        return access(int(code)).value
