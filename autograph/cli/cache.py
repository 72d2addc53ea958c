"""Show or clear the cache of machine code.

AUTOGRAPH_CACHE_DIR moves it, or turns it off if empty. AUTOGRAPH_CACHE_BYTES sets its limit.
"""

from __future__ import annotations

import argparse

from autograph.runtime.cpu.llvm import cache


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show", help="(default: show)")


def run(arguments: argparse.Namespace) -> None:
    """Describe the cache, or clear it. Clearing removes only the files that the cache wrote."""
    if arguments.action == "clear":
        count = len(cache.entries())
        cache.trim(-1)
        print(f"Removed {count} entries.")
    print(summary())


def summary() -> str:
    """Where the cache is, and how full."""
    if not cache.folder():
        return "off, since AUTOGRAPH_CACHE_DIR is empty"
    sizes = [size for _, size, _ in cache.entries()]
    return f"{cache.folder()}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {cache.limit() / 2**20:.0f} MiB"
