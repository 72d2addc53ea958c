"""Print the circles of imports in the package, and fail if one holds more files than a limit.

    python tools/import_cycles.py LIMIT [PACKAGE]

A circle is a strongly connected component: files that each depend on all the others, so that none can be read first.
A file depends on what it imports, also inside a function, and on a module that it reaches as an attribute of a
package. Imports under `if TYPE_CHECKING:` do not count, since they never run.
"""

import ast
import os
import sys
from collections.abc import Iterator
from pathlib import Path

Graph = dict[str, set[str]]


def modules_in(package: Path) -> dict[str, Path]:
    """Return the file of each module under `package`, by its dotted name."""
    modules = {}
    for folder, _, files in os.walk(package, followlinks=True):
        for path in (Path(folder, file) for file in files if file.endswith(".py")):
            parts = path.relative_to(package.parent).with_suffix("").parts
            modules[".".join(parts).removesuffix(".__init__")] = path
    return modules


def nodes_that_run(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for_checkers = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_checkers else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def dependencies(name: str, modules: dict[str, Path]) -> set[str]:
    """Return the modules that the module `name` depends on directly."""
    path = modules[name]
    nodes = list(nodes_that_run(ast.parse(path.read_text(encoding="utf-8"))))
    found = set()
    bound = {}  # What each imported name stands for.
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                found.add(alias.name)
                root = alias.name.partition(".")[0]
                bound[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom):
            within = f"{name}.__init__" if path.stem == "__init__" else name
            base = ".".join([*within.split(".")[: -node.level], *filter(None, [node.module])])
            for alias in node.names:
                full = bound[alias.asname or alias.name] = f"{base}.{alias.name}"
                found.add(full if full in modules else base)
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in bound:
                found.add(f"{bound[root]}.{rest}")
    return (found & modules.keys()) - {name}


def reachable(start: str, graph: Graph) -> set[str]:
    seen, waiting = {start}, [start]
    while waiting:
        new = graph[waiting.pop()] - seen
        seen |= new
        waiting += new
    return seen


def circles(graph: Graph) -> list[list[str]]:
    """Return the strongly connected components of more than one module, the largest first."""
    reach = {name: reachable(name, graph) for name in graph}
    components = {frozenset(other for other in reach[name] if name in reach[other]) for name in graph}
    return sorted((sorted(each) for each in components if len(each) > 1), key=lambda each: (-len(each), each))


def main(limit: str, package: str = "autograph") -> str | None:
    modules = modules_in(Path(package).absolute())
    graph = {name: dependencies(name, modules) for name in modules}
    found = circles(graph)
    for circle in found:
        print(f"{len(circle)} files:")
        for name in circle:
            print(f"  {name} -> {', '.join(sorted(graph[name].intersection(circle)))}")
    if found and len(found[0]) > int(limit):
        return f"The largest circle of imports has {len(found[0])} files, and the limit is {limit}."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
