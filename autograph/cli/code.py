"""Print a function's converted source.

The file is imported first, so what stands outside `if __name__ == "__main__":` runs.
"""

from __future__ import annotations

import argparse

import autograph
from autograph.cli import targets

configure = targets.configure


def run(arguments: argparse.Namespace) -> None:
    """Convert the function."""
    print(autograph.to_code(targets.find(arguments.target)).rstrip())
