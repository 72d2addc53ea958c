"""Private. The converters, which rewrite syntax into calls of `autograph.operators`. They see no values.

Each file converts one construct, and `PIPELINE` below gives their order. Read `base` first, then `control_flow` and
`jumps`.
"""

from __future__ import annotations

import gast

from autograph.analysis.scopes import FUNCTIONS, Node, own_nodes
from autograph.converters.attributes import Attributes
from autograph.converters.base import Function, Unit
from autograph.converters.calls import Calls, Subscripts, Unpacking
from autograph.converters.comprehensions import Comprehensions
from autograph.converters.control_flow import ControlFlow
from autograph.converters.exceptions import Asserts, Raises
from autograph.converters.handlers import Handlers
from autograph.converters.jumps import Jumps
from autograph.converters.logic import Logic
from autograph.converters.match import Matches
from autograph.converters.merges import Merges
from autograph.converters.objects import Objects
from autograph.converters.scopes import InitScopes
from autograph.converters.text import Formatting
from autograph.converters.variables import Declare, DeferredAssignments, Locals, MaybeUnboundReads, Simplify

PIPELINE = (
    # These need the statements as they were written, to analyse them.
    Simplify,
    InitScopes,
    Matches,
    MaybeUnboundReads,
    Jumps,
    # Expressions. `:=` goes first, since the others put their operands in lambdas.
    DeferredAssignments,
    Attributes,
    Calls,
    Subscripts,
    Objects,
    Unpacking,
    Merges,
    Formatting,
    Logic,
    Comprehensions,
    # Statements. Blocks become functions last, so that nothing above has to look inside one.
    Asserts,
    Raises,
    ControlFlow,
    Handlers,
    Locals,
    Declare,
)


def convert(node: Node, unit: Unit, class_name: str | None) -> None:
    """Convert a function definition in place, with every function that is defined inside it."""
    function = Function(node, unit, class_name)
    for converter in PIPELINE:
        if converter.has_work(function):
            converter(function).run()
    _convert_definitions(function.scope.definitions, unit, class_name)


def _convert_definitions(nodes: list[Node], unit: Unit, class_name: str | None) -> None:
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            convert(node, unit, class_name)
        elif isinstance(node, gast.ClassDef):
            _convert_definitions(own_nodes(node.body), unit, node.name)
