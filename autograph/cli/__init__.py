"""Private. The `autograph` command.

Each subcommand is a module of this package. Its docstring is its help, `configure(parser)` declares its arguments, and
`run(arguments)` does the work, importing what it needs only then. Whatever that raises is reported in one line.
Read `main`, below, and then `show.py`, which is the shortest.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import autograph

COMMANDS = ("code", "explain", "show", "run", "serve", "cache", "info")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="autograph", description="A compiler for Python functions over tensors.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"autograph {autograph.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        text, formatter = module.__doc__ or "", argparse.RawDescriptionHelpFormatter
        summary = text.partition("\n")[0]
        command = commands.add_parser(
            name, help=summary, description=text, formatter_class=formatter, allow_abbrev=False
        )
        command.set_defaults(command=name, run=module.run)
        module.configure(command)
    if words and words[0] in COMMANDS:  # Only a parser without subcommands lets options stand between other words.
        return commands.choices[words[0]].parse_intermixed_args(words[1:])
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give the exit status. AUTOGRAPH_TRACEBACKS=full lets a failure show its traceback."""
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' source may hold letters that the terminal lacks.
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("AUTOGRAPH_TRACEBACKS") == "full":
            raise
        print(f"autograph {arguments.command}: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0
