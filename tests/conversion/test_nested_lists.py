"""Changing the items of a list whose length depends on a tensor."""

import types

from oracle import agrees, refused

import autograph as tf


def test_table_with_a_tensors_number_of_rows(backend):
    @agrees((3, 4), (1, 1), (2, 5))
    def paths(height, width):
        table = [[1] * int(width) for _ in range(height)]
        for row in range(1, height):
            for column in range(1, width):
                table[row][column] = table[row - 1][column]
                table[row][column] += table[row][column - 1]
        return table


def test_last_row_grows_while_the_one_before_is_read():
    @agrees(0, 1, 4)
    def pascal(n):
        rows = [[1]]
        for row in range(n):
            rows.append([1])
            for column in range(row):
                rows[-1].append(rows[-2][column] + rows[-2][column + 1])
            rows[-1].append(1)
        return rows


def test_objects_are_changed_by_a_loop_over_their_list():
    @agrees([3.0, -1.0, 2.0], [-1.0, -1.0, -1.0])
    def moved(x):
        bodies = [types.SimpleNamespace(place=value) for value in x if value > 0]
        for body in bodies:
            body.place += 1
        return [body.place for body in bodies]


def test_gradient_passes_through_a_changed_item():
    @agrees((2.0, 3), (2.0, 1))
    def slope(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = [[x, x] for _ in range(n)]
            for row in range(1, n):
                rows[row][0] *= rows[row - 1][0]
            y = rows[-1][0]
        return tape.gradient(y, x)


def test_change_to_a_row_that_is_repeated_is_refused():
    @refused(tf.errors.MutationError, "something else may refer to it", case=2)
    def same_row(n):
        rows = [[0, 0]] * int(n)
        rows[0][0] = 1
        return rows


def test_change_to_a_row_that_a_callee_gets_twice_is_refused():
    def bump(first, second):
        second[0] += 1
        return first[0]

    @refused(tf.errors.MutationError, "something else may refer to it", case=1)
    def twice(n):
        rows = [[0] for _ in range(n)]
        return bump(rows[0], rows[-1])


def test_repeated_items_of_unknown_size_are_replaced_one_by_one():
    @agrees([1, -1, 2])
    def replace_first(x):
        kept = tf.boolean_mask(x, x > 0)
        items = [kept] * int(x[2])
        items[0] = kept + 1
        return items


def test_list_is_filled_then_stored_and_begun_again(backend):
    @agrees([3, 1, 4, 1, 5], [0, 0, 0, 0, 1], [9, 9, 0, 9, 0])
    def segments(x):
        done, current = [], []
        for value in x:
            current.append(value)
            if value > 2:
                done.append(current)
                current = []
        return done, current


def test_object_that_each_iteration_changes_and_appends_is_refused():
    @refused(tf.errors.MutationError, "`state`", case=[1, 2])
    def history(x):
        state, states = {"total": 0}, []
        for value in x:
            state["total"] += value
            states.append(state)
        return states


def test_popped_item_is_changed_and_stored_again():
    @agrees([3, 1, 4], [0, 0, 0])
    def round_robin(x):
        waiting, turns = [{"left": value} for value in x if value > 0], 0
        while waiting:
            job = waiting.pop(0)
            job["left"] -= 2
            turns += 1
            if job["left"] > 0:
                waiting.append(job)
        return turns


def test_change_to_a_popped_item_that_another_list_holds_is_refused():
    @refused(tf.errors.MutationError, "something else may refer to it", case=2)
    def popped(n):
        rows = [[row] for row in range(n)]
        others = rows.copy()
        rows.pop()[0] = 7
        return others


def test_comprehension_does_not_keep_a_loops_variable_of_the_same_name_alive():
    @agrees(0, 3)
    def moved_twice(n):
        bodies = [types.SimpleNamespace(place=place) for place in range(n)]
        for _ in range(2):
            for body in bodies:
                body.place += 1
        return [body.place for body in bodies]
