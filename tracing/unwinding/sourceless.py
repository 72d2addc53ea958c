"""A `try` in a function that has no source. It cannot be converted, so a failure at run time could not reach it."""

from __future__ import annotations

import dis
from types import CodeType

from autograph.tracing.code_cache import once_per_code
from autograph.tracing.errors import SourceError, explain, unconverted, unmissable
from autograph.tracing.tracebacks import user_frames


def require_no_handler() -> None:
    """Refuse a node that may fail, if it is being added inside such a `try`."""
    for frame in user_frames() if unconverted else ():
        if (why := unconverted.get(id(frame.f_code))) and frame.f_lasti in _guarded(frame.f_code):
            raise unmissable(
                SourceError(
                    explain(
                        f"A tensor decides whether a `try` in `{frame.f_code.co_name}` meets an exception.",
                        f"Conversion rewrites a function's source, but {why}.",
                        "define the function in a file or a notebook and import it again.",
                    )
                )
            )


@once_per_code
def _guarded(code: CodeType) -> frozenset[int]:
    """The offsets from which an exception goes to an `except` or a `finally`, directly or through a `with`."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    targets = {offset: entry.target for entry in entries for offset in range(entry.start, entry.end, 2)}

    def reaches_a_clause(offset: int) -> bool:
        if (target := targets.get(offset)) is None or target == offset:
            return False
        first, second = (dis.opname[code.co_code[at]] for at in (target, target + 2))
        return (first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START") or reaches_a_clause(target)

    return frozenset(filter(reaches_a_clause, targets))
