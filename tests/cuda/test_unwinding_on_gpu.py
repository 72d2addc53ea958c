"""Handlers, cleanup and the writes before a failure, on the CUDA back end."""

import pathlib
import sys

import pytest

sys.path.append(str(pathlib.Path(__file__).parents[1] / "unwinding"))

import test_handlers
import test_journal
import test_managers

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("name", ["index", "singular", "shapes", "raise", "py_function", "loop"])
def test_a_failure_reaches_its_handler(name):
    test_handlers.test_each_kind_of_failure_reaches_the_handler_with_the_state_at_that_point(name)


def test_a_manager_in_a_loop():
    test_managers.test_a_manager_in_a_loop(test_managers.Transaction)


def test_the_trips_before_a_failure_stay():
    test_journal.test_the_trips_before_a_failure_stay()
