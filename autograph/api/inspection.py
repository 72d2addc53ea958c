"""`tf.explain` and `tf.profile`."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from autograph.inspection.explanation import Explanation
    from autograph.inspection.listing import Report
    from autograph.inspection.profile import Profile

_Report = TypeVar("_Report", bound="Report")


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Print a function's source, with what became of each branch and loop when it was traced for these arguments.

    It also marks the ops that are left to Python, and lists the Python state that each call checks. The function,
    decorated or not, is traced if need be but not run, and a TensorSpec can stand for any tensor. A notebook shows
    the report as HTML. It is also returned: `str(report)` and `report.to_html()` give the two forms.
    """
    from autograph.inspection.explanation import explanation

    return _shown(explanation(function, args, kwargs))


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Call a function, and print the time that each line of its source took in the machine code.

    The function, decorated or not, is traced and compiled afresh for the CPU, and those times are shown apart. Its
    effects happen once. The report is also returned: it has `tracing`, `compiling` and `running` in seconds, the
    seconds of `lines` by file and line number, the call's `result`, and `to_html()`.
    """
    from autograph.inspection.profile import measure

    return _shown(measure(function, args, kwargs))


def _shown(report: _Report) -> _Report:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        builtins.print(report)
    else:
        report._display(shell)
    return report
