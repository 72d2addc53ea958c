"""Running the code blocks of a page, in order and in one namespace: `python pages.py PAGE`, from an empty folder.

| Fence | What is done with it |
|---|---|
| `python` | It is run |
| `python fallback` | It is run with strict mode off, which the tests otherwise have on |
| `python file=NAME` | It is written to that file, for later blocks to use |
| `text output` | It must equal what the block before it printed. `...` matches anything |
| `console` | Each `$ command` is run, and must print the lines that follow it |
| `sh` | It installs or serves something, so `test_pages.py` only checks what it names |

`needs=a,b` skips a block unless those modules are installed. The needs `gpu` and `cluster` are met by setting
AUTOGRAPH_TEST_GPU and AUTOGRAPH_TEST_CLUSTER.
"""

import contextlib
import importlib.util
import io
import os
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    line: int
    language: str
    options: dict[str, str]
    text: str


def blocks(page):
    source = page.read_text(encoding="utf-8")
    for match in re.finditer(r"^( *)```(\S*)(.*)\n((?:.*\n)*?)\1```$", source, re.MULTILINE):
        options = dict(word.partition("=")[::2] for word in match[3].split())
        yield Block(source.count("\n", 0, match.start()) + 1, match[2], options, textwrap.dedent(match[4]))


def can_run(block):
    return all(
        os.environ.get(f"AUTOGRAPH_TEST_{need.upper()}")
        if need in ("gpu", "cluster")
        else importlib.util.find_spec(need)
        for need in filter(None, block.options.get("needs", "").split(","))
    )


def compare(printed, expected):
    printed, expected = ("\n".join(map(str.rstrip, text.strip().splitlines())) for text in (printed, expected))
    if not re.fullmatch(".*".join(map(re.escape, expected.split("..."))), printed, re.DOTALL):
        raise AssertionError(f"The page shows:\n{expected}\n\nBut it printed:\n{printed}")


def run_python(block, namespace):
    # Conversion reads source from files, and messages quote their names.
    path = Path("blocks", str(block.line), "example.py").absolute()
    path.parent.mkdir(parents=True)
    path.write_text(block.text, encoding="utf-8")
    lenient = {"AUTOGRAPH_STRICT": "0"} if "fallback" in block.options else {}
    environment = mock.patch.dict(os.environ, lenient) if lenient else contextlib.nullcontext()
    with environment, contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(block.text, str(path), "exec"), namespace)
    return output.getvalue()


def run_console(block):
    # Functions, since neither command need be on PATH where the package is used from a checkout.
    prelude = 'python() { "$PYTHON" "$@"; }; autograph() { python -m autograph "$@"; }; exec 2>&1; '
    for session in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
        command, _, expected = session.partition("\n")
        environment = os.environ | {"PYTHON": sys.executable}
        result = subprocess.run(prelude + command, shell=True, env=environment, stdout=subprocess.PIPE, text=True)
        compare(result.stdout, expected)


def run(page):
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    printed = None
    for block in blocks(page):
        try:
            if "output" in block.options:
                if printed is not None:
                    compare(printed, block.text)
            elif not can_run(block):
                printed = None
            elif "file" in block.options:
                Path(block.options["file"]).write_text(block.text, encoding="utf-8")
            elif block.language == "python":
                printed = run_python(block, vars(main))
            elif block.language == "console":
                run_console(block)
        except Exception as error:
            error.add_note(f"In the block at {page.name}:{block.line}")
            raise


if __name__ == "__main__":
    run(Path(sys.argv[1]))
