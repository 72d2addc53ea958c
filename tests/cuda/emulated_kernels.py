"""Builds unchanged CUDA source with g++, and launches its kernels on the CPU."""

import ctypes
import functools
import hashlib
import os
import pathlib
import re
import subprocess

HERE = pathlib.Path(__file__).parent
BUILDS = HERE.parent.parent / "build" / "emulated"  # Kept between runs, since compiling takes most of the time.
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-w", "-pipe", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
FLAGS += ["-ffp-contract=off"]  # As NVRTC is told.
KERNEL = re.compile(r"__global__ void __launch_bounds__\((\d+)\) (\w+)\(Words<(\d+)> in\) \{(.*?)^\}", re.S | re.M)


class KernelFault(AssertionError):
    """A kernel did what a GPU would punish with a hang, a crash or wrong numbers."""


def build(text, optimisation, mode=ctypes.DEFAULT_MODE):
    path = BUILDS / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = ["g++", *FLAGS, optimisation, "-x", "c++", "-", "-o", str(draft)]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:4000]
        draft.replace(path)
    return ctypes.PyDLL(str(path), mode)  # Holding the GIL keeps launches apart.


@functools.cache
def scheduler():
    run = build((HERE / "emulated_threads.cpp").read_text(), "-O1", ctypes.RTLD_GLOBAL).run_grid
    run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_int, ctypes.c_bool, ctypes.c_bool]
    run.restype = ctypes.c_char_p
    return run


class Kernels:
    def __init__(self, source):
        self.run = scheduler()
        self.facts = {
            name: (int(threads), int(words), bool(re.search("__syncthreads|block_|from_lane", body)))
            for threads, name, words, body in KERNEL.findall(source)
        }
        entries = [
            f'extern "C" void call_{name}(const void* words) {{ {name}(*(const Words<{words}>*)words); }}'
            for name, (_, words, _) in self.facts.items()
        ]
        self.library = build("\n".join([(HERE / "emulated_cuda.h").read_text(), source, *entries]), "-O0")

    def launch(self, name, blocks, threads, words, reversed_order):
        most_threads, count, waits = self.facts[name]
        if threads > most_threads or len(words) != count or words.nbytes > 32764:
            raise KernelFault(f"{name} cannot take {threads} threads and {len(words)} words")
        entry = ctypes.cast(self.library[f"call_{name}"], ctypes.c_void_p)
        if fault := self.run(entry, words.ctypes.data, blocks, threads, reversed_order, waits):
            raise KernelFault(f"{name}: {fault.decode()}")
