"""Staging: putting branches and loops into the graph, with all the Python state that they change.

Read `branches` first, then `loops`. Both trace each path from a snapshot (`tracing.places`) and undo it, and then merge
the places that changed (`joins`). `abstract_values` gives the merged values their types, and `flattening` turns values
into tensors and back.

The other files each add one kind of value or one rule:
- `alternatives`: values with no common type, such as None and a tensor.
- `structures`, `closures`: the containers, objects and functions that are joined field by field.
- `dynamic_lists`, `sequences`, `item_views`: lists whose length a tensor decides.
- `scalars`, `sizes`: arithmetic on Python numbers and on shapes that only the run knows.
- `orders`, `defaults`, `text`: dicts' order, unset attributes, formatted strings.
- `aliases`, `identity`: the checks that no program can tell a join's copy from the original.
- `provenance`: the runs in which a place keeps its object, and is not given the copy.
- `path_conditions`: what the enclosing branches imply. `cursors`: what a loop iterates over.
- `failures`, `packing`: exceptions and other values that leave the graph.
- `replay`, `other_threads`: the changes that a trace must not undo or repeat.
"""
