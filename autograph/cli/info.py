"""Print versions, CPU features, threads and GPUs, as a bug report needs them."""

from __future__ import annotations

import argparse
import platform

import autograph
from autograph.cli import cache

_PACKAGES = ("numpy", "llvmlite", "gast", "protobuf")
_FEATURES = ("sse2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512vl", "neon", "sve")  # Those that shape our code.


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments, of which there are none."""


def run(arguments: argparse.Namespace) -> None:
    """Print one fact a line."""
    from importlib import metadata

    import llvmlite.binding as llvm

    from autograph.runtime.cpu.library.thread_count import get_thread_count
    from autograph.runtime.cpu.llvm import target
    from autograph.runtime.cuda import discovery
    from autograph.runtime.executable import chosen_backend

    cpu = target.current()
    facts = {
        "autograph": autograph.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        **{name: metadata.version(name) for name in _PACKAGES},
        "LLVM": ".".join(map(str, llvm.llvm_version_info)),
        "Back end": chosen_backend(),
        "CPU": f"{cpu.cpu} ({cpu.triple}), with {8 * cpu.vector_bytes}-bit vectors",
        "CPU features": " ".join(name for name in _FEATURES if name in cpu.features),
        "Threads": get_thread_count(),
        "GPUs": len(discovery.usable_gpus()) or f"none: {discovery.what_is_missing()}",
        "Cache": cache.summary(),
    }
    for name, fact in facts.items():
        print(f"{name:<14}{fact}")
