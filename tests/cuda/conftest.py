"""These tests run the CUDA back end on an emulation of a GPU, or with AUTOGRAPH_TEST_GPU=1, on a real one.

AUTOGRAPH_TEST_SAMPLE=n runs about one in n of the tests that are marked `sampled`, always the same ones.
AUTOGRAPH_TEST_UNPOOLED=1 asks the driver for each allocation, so that a sanitizer sees where it ends.
"""

import collections
import os
import pathlib
import sys
import zlib

import emulated_cupy
import pytest

from autograph.runtime import placement
from autograph.runtime.cuda import discovery, driver, nvrtc

ROOT = pathlib.Path(__file__).parents[2]
sys.path += [str(ROOT / folder) for folder in ("benchmarks", "tests/cpu", "tests/conformance", "tests/library")]

ON_HARDWARE = os.environ.get("AUTOGRAPH_TEST_GPU") == "1"
ARCHITECTURES = [int(each) for each in os.environ.get("AUTOGRAPH_TEST_ARCHITECTURES", "80 90").split()]
compile_with_nvrtc = nvrtc.compiled


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled: one of many, of which a quick run takes a sample")
    config.addinivalue_line("markers", "emulated: it sets up the emulation, and so cannot run on hardware")
    if ON_HARDWARE and (missing := discovery.what_is_missing()):
        pytest.exit(f"No test has run, because there is no GPU to use: {missing}.", returncode=1)


def pytest_collection_modifyitems(config, items):
    share = int(os.environ.get("AUTOGRAPH_TEST_SAMPLE", 1))

    def is_wanted(item):
        if ON_HARDWARE and item.get_closest_marker("emulated"):
            return False
        case = item.name.replace("forward", "").replace("reversed", "")  # Both orders share what they compile.
        return not item.get_closest_marker("sampled") or zlib.crc32(case.encode()) % share == 0

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def compile_for_emulation(source, capability):
    for architecture in ARCHITECTURES:
        assert compile_with_nvrtc(source, architecture).startswith(b"\x7fELF")
    return source.encode()


def allocate_unpooled(self, size):
    memory = driver.cupy.cuda.Memory(size)
    return memory.ptr, size, memory


@pytest.fixture
def machine(monkeypatch):
    """A process that has GPUs, and has not used them yet."""
    monkeypatch.setattr(placement, "settings", type(placement.settings)())
    monkeypatch.setattr(discovery, "opened", {})
    if ON_HARDWARE and os.environ.get("AUTOGRAPH_TEST_UNPOOLED"):
        monkeypatch.setattr(driver.Driver, "allocate", allocate_unpooled)
    if not ON_HARDWARE:
        for name in ("cupy", "cupyx", "runtime", "driver", "has_context"):
            monkeypatch.setattr(driver, name, getattr(emulated_cupy, name, emulated_cupy))
        monkeypatch.setattr(nvrtc, "compiled", compile_for_emulation)
        monkeypatch.setattr(discovery, "has_driver", lambda: True)
        for name, value in {"cached": 0, "current": 0, "contexts": frozenset(), "stream": None}.items():
            monkeypatch.setattr(emulated_cupy.Machine, name, value)
    discovery._survey.cache_clear()
    yield emulated_cupy.Machine
    discovery._survey.cache_clear()
    placement.set_logging(False)


@pytest.fixture(params=["hardware"] if ON_HARDWARE else ["forward", "reversed"])
def gpu(request, machine, monkeypatch):
    """Run every decorated function on a GPU, once in each order of the emulation's threads."""
    monkeypatch.setattr(machine, "reversed_order", request.param == "reversed")
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cuda")
    return placement.find("GPU:0")


@pytest.fixture
def calls(monkeypatch):
    """Counts of the calls to the driver. A download waits for the GPU."""
    counts = collections.Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (counts.update([name]), original(*arguments))[1])

    for name in ("launch", "capture", "replay"):
        count(driver.Module, name)
    for name in ("allocate", "upload", "download", "multiply", "load", "release_pool", "synchronize"):
        count(driver.Driver, name)
    return counts
