"""Handlers, cleanup and the writes before a failure, on the CUDA back end."""

import pathlib
import sys

import pytest

sys.path.append(str(pathlib.Path(__file__).parents[1] / "unwinding"))

import test_arguments
import test_handlers
import test_managers
import test_pending_writes

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("name", ["index", "singular", "shapes", "raise", "py_function", "loop"])
def test_a_failure_reaches_its_handler(name):
    test_handlers.test_each_kind_of_failure_reaches_the_handler_with_the_state_at_that_point(name)


def test_a_manager_in_a_loop():
    test_managers.test_a_manager_in_a_loop(test_managers.Transaction)


def test_the_iterations_before_a_failure_stay():
    test_pending_writes.test_the_iterations_before_a_failure_stay()


@pytest.mark.parametrize("name", ["one_element", "raising", "smooth"])
def test_an_argument_is_changed_in_place_until_a_failure(name):
    test_arguments.test_the_argument_ends_as_in_numpy(getattr(test_arguments, name), None, "cuda")
