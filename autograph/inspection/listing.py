"""The user's source with notes in its margin, as text and as HTML."""

from __future__ import annotations

import ast
import dataclasses
import functools
import html
import linecache
import sys
import textwrap
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from autograph.runtime.errors import short_name
from autograph.runtime.pickling import pickled_as

Line = tuple[str, int]  # A file, and a line number.

_WIDEST_SOURCE = 72  # The notes of longer lines do not line up with the rest.
_COLOURS = {"python": "128,128,128", "graph": "40,130,230", "host": "230,110,20"}  # Tints suit any background.


@pickled_as("Note")
class Note(NamedTuple):
    """A remark on one line. `strength` is how much it should catch the eye, from 0 to 1."""

    text: str
    tone: Literal["python", "graph", "host"]
    strength: float = 0.4


class Excerpt(NamedTuple):
    """The lines of one function, or a single line that lies in none."""

    file: str
    first: int
    last: int
    tree: ast.AST | None

    def holds(self, line: Line) -> bool:
        return line[0] == self.file and self.first <= line[1] <= self.last

    def text(self) -> Iterator[tuple[int, str]]:
        numbers = range(self.first, self.last + 1)
        lines = [linecache.getline(self.file, number).rstrip().expandtabs() for number in numbers]
        return zip(numbers, textwrap.dedent("\n".join(lines)).split("\n"))


def excerpt_at(line: Line) -> Excerpt:
    """The innermost function around a line."""
    file, number = line
    around = [each for each in _functions(file, "".join(linecache.getlines(file))) if each.holds(line)]
    return min(around, key=lambda each: each.last - each.first, default=Excerpt(file, number, number, None))


@functools.lru_cache(maxsize=16)
def _functions(file: str, text: str) -> list[Excerpt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it read the file.
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return []
    return [
        Excerpt(file, min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or node.lineno, node)
        for node in ast.walk(tree)
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
    ]


def excerpts(lines: Iterable[Line]) -> list[Excerpt]:
    """The functions around some lines, in order of first mention. One that lies inside another is not repeated."""
    found = dict.fromkeys(map(excerpt_at, dict.fromkeys(lines)))
    return [one for one in found if not any(other is not one and other.holds(one[:2]) for other in found)]


@dataclasses.dataclass(repr=False)
class Report:
    """A title, annotated source, and lists under headings."""

    _title: str
    _start: Line | None  # Of the function that is shown first, even if it has no notes.
    _notes: Mapping[Line, Sequence[Note]]
    _lists: Mapping[str, Sequence[str]]
    _displayed_in: int | None = dataclasses.field(default=None, init=False)

    def _excerpts(self) -> Iterator[tuple[str, list[tuple[int, str, Sequence[Note]]]]]:
        for excerpt in excerpts([self._start, *self._notes] if self._start else self._notes):
            rows = [(number, text, self._notes.get((excerpt.file, number), ())) for number, text in excerpt.text()]
            yield short_name(excerpt.file), rows

    def __str__(self) -> str:
        lines = [self._title]
        for file, rows in self._excerpts():
            widths = [_columns(text) for _, text, notes in rows if notes]
            width = max((each for each in widths if each <= _WIDEST_SOURCE), default=0)
            lines += ["", file]
            for number, text, notes in rows:
                remark = f"  <- {'; '.join(note.text for note in notes)}" if notes else ""
                lines.append(f"{number or '':>5}  {text}{' ' * (width - _columns(text))}{remark}".rstrip())
        for heading, items in self._lists.items():
            lines += ["", f"{heading}:", *(f"  {item}" for item in items)] if items else ["", f"{heading}: none"]
        return "\n".join(map(printable, lines))

    def __repr__(self) -> str:
        return str(self)

    def to_html(self) -> str:
        """The report as a fragment of HTML, which needs no script and no style sheet."""
        cell = "padding:0 0.6em;text-align:left;vertical-align:baseline;border:0"
        parts = [f'<div style="font-family:monospace"><p><b>{_escaped(self._title)}</b></p>']
        parts.append('<table style="border-collapse:collapse;font:inherit;table-layout:auto;margin:0">')
        for file, rows in self._excerpts():
            parts.append(f'<tr><th colspan="3" style="{cell};padding-top:0.6em;opacity:0.6">{_escaped(file)}</th></tr>')
            for number, text, notes in rows:
                strongest = max(notes, key=lambda note: note.strength, default=None)
                tint = f"rgba({_COLOURS[strongest.tone]},{0.5 * strongest.strength:.2f})" if strongest else "none"
                remark = "; ".join(note.text for note in notes)
                parts.append(
                    f'<tr style="background:{tint}"><td style="{cell};text-align:right;opacity:0.5">{number or ""}</td>'
                    f'<td style="{cell};white-space:pre">{_escaped(text)}</td>'
                    f'<td style="{cell};white-space:pre-wrap;font-style:italic">{_escaped(remark)}</td></tr>'
                )
        parts.append("</table>")
        for heading, items in self._lists.items():
            entries = "".join(f'<li style="white-space:pre-wrap">{_escaped(item)}</li>' for item in items)
            parts.append(f"<p><b>{heading}</b></p><ul>{entries}</ul>" if items else f"<p><b>{heading}:</b> none</p>")
        return "\n".join([*parts, "</div>"])

    _repr_html_ = to_html

    def _display(self, shell: Any) -> None:
        """Show the report in IPython now. If it is also the value of the running cell, it is not shown again."""
        shell.display_pub.publish({"text/plain": str(self), "text/html": self.to_html()})
        self._displayed_in = shell.execution_count

    def _ipython_display_(self) -> None:
        shell = sys.modules["IPython"].get_ipython()
        if shell.execution_count != self._displayed_in:
            self._display(shell)


def printable(text: str) -> str:
    """Escape control characters, so that the user's names and strings cannot steer a terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _columns(text: str) -> int:
    """How wide a terminal shows the text."""
    letters = [each for each in printable(text) if not unicodedata.combining(each)]
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in letters)


def _escaped(text: str) -> str:
    """Text as HTML. It is ASCII, since a fragment cannot declare its encoding."""
    text = html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
    return text.replace("$", "<span>$</span>")  # A notebook would take a pair for TeX.
