"""Private. The operators that converted code calls, as `ag`. Each sees its values, and chooses Python or the graph.

With no trace on the thread, every one of them does exactly what the Python that it replaced did. Read `statements`
first, for `if`, `while` and `for`, then `iteration` and `calls`. Most other files stand for one construct or one family
of built-ins.

A trace comes in through `entry`. `swapping` and `trampolines` make a function run converted whoever calls it, and
`vetting` checks those that have no source.

Calls into libraries have files of their own: `library_calls` checks each against the allow-list in `known`, and
`host_calls` leaves the others to the run. `eager` and `headers` serve a function that has fallen back to Python.
"""

from autograph.operators.attributes import description, having, inspected
from autograph.operators.calls import call, call_spread, is_instance
from autograph.operators.comparisons import chain, equal, in_, is_, is_not, not_equal, not_in, ordered
from autograph.operators.comprehensions import dict_of, each, generator, list_of, set_of, when
from autograph.operators.exceptions import assert_stmt, handled_by, raised
from autograph.operators.handlers import body, try_except, try_finally
from autograph.operators.limits import Limit
from autograph.operators.logic import and_, both, either, if_expression, none_of, not_, or_
from autograph.operators.managers import managed
from autograph.operators.methods import certain, merged, union
from autograph.operators.objects import manager, of
from autograph.operators.output import modulo, shown, text
from autograph.operators.statements import (
    ONCE,
    delegated,
    for_stmt,
    header,
    if_stmt,
    python_items,
    python_test,
    while_stmt,
)
from autograph.operators.subscripts import addend, keywords, mapped, on, spread, through, unpack
from autograph.operators.variables import assign, bound, captured, parts, without
from autograph.tracing.staging.abstract_values import NOTHING
from autograph.tracing.staging.defaults import read

__all__ = [
    "NOTHING", "ONCE", "Limit", "addend", "and_", "assert_stmt", "assign", "body", "both", "bound", "call",
    "call_spread", "captured", "certain", "chain", "delegated", "description", "dict_of", "each", "either", "equal",
    "for_stmt", "generator", "handled_by", "having", "header", "if_expression", "if_stmt", "in_", "inspected", "is_",
    "is_instance", "is_not", "keywords", "list_of", "managed", "manager", "mapped", "merged", "modulo", "none_of",
    "not_", "not_equal", "not_in", "of", "on", "or_", "ordered", "parts", "python_items", "python_test", "raised",
    "read", "set_of", "shown", "spread", "text", "through", "try_except", "try_finally", "union", "unpack", "when",
    "while_stmt", "without",
]  # fmt: skip
