"""Harmless recorders, which `random_programs.py` loads as if they were a module of the standard library.

Each writes a line to the standard output, so a call that is lost, repeated, early or late shows among the prints.
"""

import itertools
import sys

_tickets = itertools.count()


def note(*values, tag=0):
    numbers = [[int(item) for item in value] if isinstance(value, list) else int(value) for value in (*values, tag)]
    sys.stdout.write(f"note {numbers}\n")


def ticket(value):
    """A result that differs from call to call."""
    note(value, tag=1)
    return next(_tickets) % 5


def check(value):
    note(value, tag=2)
    if int(value) % 3 == 0:
        raise OSError("refused")


def fill(items, value):
    note(value, tag=3)
    items.append(value)


def call(function, value):
    note(function(value), tag=4)


class Device:
    level = 0

    def send(self, value):
        note(value, self.level, tag=5)

    def __enter__(self):
        note(self.level, tag=6)

    def __exit__(self, kind, error, traceback):
        sys.stdout.write(f"left with {kind and kind.__name__}\n")
