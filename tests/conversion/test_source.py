"""Source as it really is: any layout, encoding or loader, edited files, and very large functions."""

import ast
import doctest
import importlib.util
import linecache
import sys
import zipfile
import zipimport

import pytest
from oracle import agrees, plain

import autograph as tf
from autograph.tracing.staging import aliases

PROGRAM = "def f(x):\n    word = 'é'\n    if x > 0:\n        x = x + len(word)\n    return x\n"


def load(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    module.tf = tf
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def define(tmp_path):
    return lambda text: load(tmp_path / "program.py", text).f


@pytest.mark.parametrize(
    "text",
    [
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.replace("\n", "\r").encode(),
        PROGRAM.encode("utf-8-sig"),
        f"# coding: latin-1\n{PROGRAM}".encode("latin-1"),
        f"# -*- coding: shift_jis -*-\n{PROGRAM.replace('é', '表')}".encode("shift_jis"),
        f"\f# \u2028 \x1c\n{PROGRAM}".rstrip(),
        f"from __future__ import annotations\n{PROGRAM}".replace(
            "    word =", "    def g(y: Nowhere[0]): pass\n    word ="
        ),
        PROGRAM.replace("word", "ag").replace("(x)", "(x, if_body=0, item=1)"),
        "if 1:\n class A:\n  @staticmethod\n  @(lambda g: g)\n  def f(x): return x + 1 if x > 0 else x\nf = A.f",
        "f = (lambda: lambda x: x + 1 if x > 0 else x, lambda x: 0)[0]()",
        "f = [lambda x: 0,\n     lambda x: 1, lambda x: (\n x + 1 if x > 0 else x)][2]",
    ],
    ids="crlf cr bom latin-1 shift-jis odd-lines annotations our-names decorators nested-lambda long-lambda".split(),
)
def test_layouts_and_encodings(text, define):
    assert plain(agrees(1, -1)(define(text))(tf.constant(1))) == 2


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is newer")
def test_syntax_of_python_3_12(define):
    f = define(
        "def f[T](x: T) -> T:\n"
        "    type Pair[U] = tuple[U, U]\n"
        "    def inner[V: int](y: V) -> V:\n"
        "        return y + 1 if y > 0 and T and Pair else y\n"
        "    class Holder[W]: pass\n"
        '    return inner(x), f"{"a" if x > 0 else f"{x}"}"\n'
    )
    agrees(1, -1)(f)
    assert "inner[V: int]" in tf.to_code(f) and ast.parse(tf.to_code(f))


def test_except_star(define):
    text = (
        "def f(x):\n try:\n  raise ExceptionGroup('', [KeyError()])\n except* KeyError:\n  x = 1 if x else 2\n return x"
    )
    agrees(0, 1)(define(text))


def test_zipped_package(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("zipped.py", PROGRAM)
    spec = zipimport.zipimporter(str(tmp_path / "code.zip")).find_spec("zipped")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    agrees(1, -1)(module.f)


def test_notebook_cell(monkeypatch):
    """As IPython does it: the text is only in linecache, and each statement is compiled alone."""
    text, name = "import math\n" + PROGRAM.replace("len(word)", "math.floor(1.5)"), "/tmp/ipykernel_1/2.py"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    namespace = {"__name__": "__main__"}
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
    agrees(1, -1)(namespace["f"])


def test_doctest():
    text = ">>> @tf.function\n... def f(x):\n...     return 1 if x > 0 else 2\n>>> int(f(tf.constant(0)))\n2\n"
    example = doctest.DocTestParser().get_doctest(text, {"tf": tf}, "example", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_function_whose_asserts_pytest_rewrote():
    @agrees(1, -1)
    def f(x):
        assert x > 0
        return x


@pytest.mark.parametrize("edit", ["x - len(word)", "x + len(word)  ; x = 9", "x +", "x + len(word)\n\n\n    pass"])
def test_edited_file_is_never_run(edit, tmp_path):
    module = load(tmp_path / "edited.py", PROGRAM)
    (tmp_path / "edited.py").write_text(PROGRAM.replace("x + len(word)", edit))
    with pytest.raises(tf.errors.SourceError, match="changed since it was imported"):
        tf.function(module.f)(tf.constant(1))
    assert tf.function(module.f)(1).numpy() == 2


def test_reloaded_file_is_converted_afresh(tmp_path):
    path = tmp_path / "reloaded.py"
    first, _ = tf.function(load(path, PROGRAM).f), linecache.getlines(str(path))
    second = tf.function(load(path, PROGRAM.replace("len(word)", "50")).f)
    assert plain([first(tf.constant(1)), second(tf.constant(1))]) == [2, 51]


def test_function_without_source_runs_if_python_decides():
    namespace = {}
    exec("def f(x, flag):\n    return x + 1 if flag else x", namespace)
    assert tf.function(namespace["f"])(tf.constant(1), True).numpy() == 2
    with pytest.raises(tf.errors.SourceError, match="no source"):
        tf.function(namespace["f"])(tf.constant(1), tf.constant(True))


def deepest_indent(function):
    return max(len(line) - len(line.lstrip()) for line in tf.to_code(function).splitlines())


def test_long_elif_chain(define):
    arms = "".join(f"    elif x == {number}:\n        y = {number * 3}\n" for number in range(1, 300))
    f = define(f"def f(x):\n    if x == 0:\n        y = -1\n{arms}    else:\n        y = x\n    return y\n")
    agrees(0, 1, 150, 299, 300)(f)
    assert deepest_indent(f) <= 8 and tf.to_graph(f)(299) == 897


@pytest.mark.parametrize("between", ["", "    x = x + 0\n"], ids=["adjacent", "apart"])
def test_long_run_of_early_returns(between, define):
    checks = "".join(f"    if x == {number}:\n        return {number * 3}\n{between}" for number in range(150))
    f = define(f"def f(x):\n{checks}    return x\n")
    agrees(0, 75, 149, 150)(f)
    assert deepest_indent(f) <= 32


def test_long_expressions(define):
    f = define(f"def f(x):\n    return {' or '.join(f'x == {n}' for n in range(100))}, {' + '.join(['x'] * 600)}\n")
    agrees(0, 99, 100)(f)


@pytest.mark.parametrize(
    "head", ["for _ in tf.range(n):", "while True:", "for _ in range(99):"], ids=["tf.range", "while", "range"]
)
def test_nested_loops_do_not_double_the_work(head, define, monkeypatch):
    depth = 12
    lines = [f"{' ' * level}{head}" for level in range(1, depth + 1)] + [f"{' ' * (depth + 1)}total += 1"]
    lines += [f"{' ' * (level + 1)}if n > 0: break" for level in range(depth, 0, -1)]
    f = define("def f(n):\n total = 0\n" + "\n".join(lines) + "\n return total\n")
    traces, release = [], aliases.release  # Which is called once after each trace of a branch or a body.
    monkeypatch.setattr(aliases, "release", lambda *args: traces.append(1) or release(*args))
    assert tf.function(f)(tf.constant(1)).numpy() == 1
    assert len(traces) < 2 * depth**3
