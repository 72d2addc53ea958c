"""From a function's source to its converted tree, and from that to code that can stand in for the original."""

from __future__ import annotations

import ast
import warnings
from types import CodeType, ModuleType

import gast

from autograph import converters
from autograph.analysis.scopes import Node, all_nodes
from autograph.conversion.source import FUTURE_FLAGS, Source
from autograph.converters.base import Unit, constant, located, name
from autograph.runtime import locks, stack
from autograph.tracing.tracebacks import BLOCK

_OPERATORS = "<the operators of autograph>"
_warnings_lock = locks.reentrant()  # `catch_warnings` saves and restores what all threads share.


def converted_tree(source: Source) -> tuple[Node, Unit]:
    """The converted definition, without its decorators. A lambda becomes a `def`."""
    tree = gast.ast_to_gast(source.tree)
    unit = Unit(tree)
    if isinstance(tree, gast.Lambda):
        body = [located(gast.Return(tree.body), tree.body)]
        tree = located(gast.FunctionDef(unit.fresh("lambda_"), tree.args, body, [], None, None, []), tree)
    tree.decorator_list = []
    converters.convert(tree, unit, source.class_name)
    return tree, unit


def converted_code(source: Source, original: CodeType, operators: ModuleType) -> CodeType:
    """Code with the original's parameters, free variables, file and lines, which needs nothing added to its globals.

    It holds `operators`, which the converters call `ag`, as a constant.
    """
    with stack.room(), _warnings_lock, warnings.catch_warnings(action="ignore"):
        tree, unit = converted_tree(source)
        _strip_header(tree)
        _mark(tree, unit)
        module = _in_context(gast.gast_to_ast(tree), source.class_name, original)
        flags = original.co_flags & FUTURE_FLAGS
        code = compile(ast.fix_missing_locations(module), original.co_filename, "exec", flags, True)
        for _ in range(3 if source.class_name else 2):
            code = next(inner for inner in code.co_consts if isinstance(inner, CodeType))
        flags = code.co_flags | original.co_flags & _ITERABLE_COROUTINE
        code = _finished(code, original.co_name, original.co_qualname, operators)
        return code.replace(co_flags=flags)


_ITERABLE_COROUTINE = 0x100  # Set by `types.coroutine`, not by the compiler.


def _strip_header(tree: Node) -> None:
    """Defaults and annotations live on the function object, and are not evaluated again."""
    args = tree.args
    args.defaults, args.kw_defaults, tree.returns, tree.type_params = [], [None] * len(args.kwonlyargs), None, []
    for parameter in filter(None, (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)):
        parameter.annotation = None


def _mark(tree: Node, unit: Unit) -> None:
    """Leave traces that survive compilation: a constant for `ag`, and a parameter on each generated function."""
    for node in all_nodes([tree]):
        if isinstance(node, gast.Attribute) and getattr(node.value, "id", None) == unit.operators:
            node.value = constant(_OPERATORS)
        elif node in unit.generated:
            node.args.kwonlyargs, node.args.kw_defaults = [name(BLOCK, gast.Param)], [constant(None)]


def _in_context(function: ast.FunctionDef, class_name: str | None, original: CodeType) -> ast.Module:
    """Surround a function with the class that mangles its names, and a function that owns its free variables."""
    free = list(original.co_freevars)
    if free:
        # Conversion may drop the last use of one, in unreachable code, but the closure has to fit as it is.
        function.body.insert(ast.get_docstring(function) is not None, ast.Nonlocal(free))
    lines = [f"def context({', '.join(free)}):"]
    if (class_name or function.name) not in free:
        lines.append(f" global {class_name or function.name}")
    module = ast.parse("\n".join([*lines, f" class {class_name}: pass" if class_name else " pass"]))
    holder = module.body[0]
    assert isinstance(holder, ast.FunctionDef)
    innermost = holder.body[-1] if isinstance(holder.body[-1], ast.ClassDef) else holder
    innermost.body[-1] = function
    return module


def _finished(code: CodeType, function_name: str, qualified: str, operators: ModuleType) -> CodeType:
    """Put the operators in place, and give code the names that it had before blocks came between it and its parent."""
    constants = []
    for value in code.co_consts:
        if isinstance(value, CodeType):
            if BLOCK in value.co_varnames:
                value = _finished(value, function_name, qualified, operators)
            else:
                inside = value.co_qualname.startswith(f"{code.co_qualname}.")
                own = value.co_qualname.removeprefix(code.co_qualname)
                value = _finished(value, value.co_name, qualified + own if inside else value.co_qualname, operators)
        elif isinstance(value, str) and value == _OPERATORS:
            value = operators
        elif isinstance(value, str) and value == code.co_qualname and "__qualname__" in code.co_names:
            value = qualified  # The body of a class stores its name from a constant.
        constants.append(value)
    # The last constant says that the code is converted.
    return code.replace(co_consts=(*constants, operators), co_name=function_name, co_qualname=qualified)
