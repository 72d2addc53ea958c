"""Whether there is a GPU. Without a driver, finding out imports nothing."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import threading
from typing import TYPE_CHECKING

from autograph.runtime.extras import how_to_install

if TYPE_CHECKING:
    from autograph.runtime.cuda.gpu import Gpu

opened: dict[int, Gpu] = {}  # By physical number.
_opening = threading.Lock()
_forked_after_use = False


@functools.cache
def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. It is not started."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent is missing too.
        return False


def missing_software() -> list[str]:
    """What would have to be installed, in words."""
    packages = {"cupy": "CuPy", "cuda.bindings": "cuda-bindings"}
    absent = next((name for module, name in packages.items() if not _is_installed(module)), None)
    missing = [f"{absent} is not installed ({how_to_install('cuda')})"] if absent else []
    return missing if has_driver() else [*missing, "no NVIDIA driver was found (libcuda.so.1)"]


@functools.cache
def _survey() -> tuple[list[int], str | None]:
    if _forked_after_use:
        return [], "CUDA does not survive a fork, so start this process with multiprocessing's spawn method"
    if missing := missing_software():
        return [], ", and ".join(missing)
    try:
        from autograph.runtime.cuda import driver, nvrtc

        found, supported = driver.capabilities(), nvrtc.capabilities()
    except Exception as error:  # However the installation is broken, the CPU must still serve.
        return [], f"CuPy and NVRTC found no GPU ({error})"
    if usable := [number for number, capability in enumerate(found) if capability in supported]:
        return usable, None
    unfit = f"NVRTC compiles for the compute capabilities {supported}, and not for {found}"
    return [], unfit if found else "the driver found no GPU"


def _after_fork() -> None:
    global _forked_after_use
    if _survey.cache_info().currsize and usable_gpus():
        _forked_after_use = True
        _survey.cache_clear()
        opened.clear()


os.register_at_fork(after_in_child=_after_fork)


def usable_gpus() -> list[int]:
    """CUDA's numbers for the GPUs that kernels can be compiled for."""
    return _survey()[0]


def what_is_missing() -> str | None:
    """Why no GPU can be used, or None if one can."""
    return _survey()[1]


def gpu(physical: int, logical: int) -> Gpu:
    """The one object for a GPU, which users know by its `logical` number."""
    if physical not in opened:
        from autograph.runtime.cuda.gpu import Gpu

        with _opening:
            opened[physical] = opened.get(physical) or Gpu(physical, logical)
    return opened[physical]
