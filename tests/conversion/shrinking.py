"""Cut a generated program down to a small one that still shows a fault."""

import ast
import re
import warnings

_ENDS = re.compile(r"while (fuel\d+) < 3\b.*\n +\1 \+= 1|while True:\n +(fuel\d+) \+= 1\n +if \2 > .*\n +break")


def shrunk(source, is_wanted):
    """Make each change after which `is_wanted(source)` still holds, until there is none left."""
    tree = ast.parse(source)

    def holds():
        text = ast.unparse(tree) + "\n"
        return is_runnable(text) and is_wanted(text)

    while simplify(tree.body[0], shorter, holds) or simplify(tree.body[0], parts, holds):
        pass
    return ast.unparse(tree) + "\n"


def simplify(node, alternatives, holds):
    """Try the alternatives for each field at any depth, outermost first. Gives whether one was kept."""
    changed = False
    for field in node._fields:
        position = 0
        while options := list(alternatives(old := getattr(node, field, None)))[position:]:
            setattr(node, field, options[0])
            if holds():
                changed = True
            else:
                setattr(node, field, old)
                position += 1
    return sum(simplify(child, alternatives, holds) for child in ast.iter_child_nodes(node)) + changed


def parts(value):
    """The operands of an expression, which might stand in its place."""
    if isinstance(value, (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.IfExp)):
        yield from (part for part in ast.iter_child_nodes(value) if isinstance(part, ast.expr))
    if isinstance(value, ast.Tuple) and isinstance(value.ctx, ast.Load):
        yield from value.elts


def shorter(block):
    """A block without one of its statements, or with a compound one replaced by what it holds."""
    for index, item in enumerate(block) if isinstance(block, list) else ():
        if isinstance(item, (ast.stmt, ast.excepthandler, ast.match_case)):
            yield block[:index] + block[index + 1 :]
        if isinstance(item, (ast.If, ast.For, ast.While, ast.With, ast.Try)):
            inside = (getattr(item, name, None) for name in ("body", "orelse", "finalbody"))
            yield from (block[:index] + each + block[index + 1 :] for each in inside if each)
    if isinstance(block, list) and block and isinstance(block[0], ast.stmt) and not isinstance(block[0], ast.Pass):
        yield [ast.Pass()]


def is_runnable(text):
    """Whether it compiles, and each `while` in it still counts its iterations."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<generated program>", "exec")
    except SyntaxError:
        return False
    return text.count("while ") == len(_ENDS.findall(text))
