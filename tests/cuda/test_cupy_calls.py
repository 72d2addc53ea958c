"""The calls into CuPy and NVRTC, against the installed packages. The other tests hold the back end to the stand-in."""

import inspect
import re

import cupy
import cupyx
import emulated_cupy as stand_in
import numpy as np
import pytest

from autograph.runtime import dtypes
from autograph.runtime.cuda import discovery, driver, nvrtc
from autograph.runtime.cuda.products import Matrices
from autograph.runtime.devices import DeviceError

CALLED = """
    empty asarray ascontiguousarray argsort swapaxes from_dlpack get_default_memory_pool ndarray ndarray.__dlpack__
    linalg.cholesky linalg.det linalg.eigh linalg.qr linalg.slogdet linalg.solve linalg.svd
    cuda.Device cuda.MemoryPointer cuda.UnownedMemory cuda.Module.load cuda.Module.get_function
    cuda.get_current_stream cuda.Stream.use cuda.Stream.record cuda.Stream.wait_event
    cuda.Stream.begin_capture cuda.Stream.end_capture cuda.Graph.launch cuda.driver.launchKernel
    cuda.runtime.getDevice cuda.runtime.setDevice
    cuda.runtime.getDeviceCount cuda.runtime.memcpy cuda.runtime.memcpyAsync cuda.runtime.memsetAsync
    cuda.runtime.streamSynchronize cuda.runtime.deviceGetAttribute cuda.cublas.gemmStridedBatchedEx
""".split()


def reach(root, path):
    for name in path.split("."):
        root = getattr(root, name)
    return root


def parameters(function):
    """Each name, and whether it has a default. Cython writes a signature at the top of the docstring."""
    if inspect.isfunction(function):
        return [(p.name, p.default is not p.empty) for p in inspect.signature(function).parameters.values()]
    listed = re.match(r"\s*[\w.]+\((.*)\)", function.__doc__)[1].split(",")
    return [(part.split("=")[0].split()[-1], "=" in part) for part in listed if part.strip() not in ("", "*", "self")]


def assert_same_parameters(ours, theirs):
    names, real = [name for name in inspect.signature(ours).parameters if name != "self"], parameters(theirs)
    assert names == [name for name, _ in real[: len(names)]]
    assert all(has_default for _, has_default in real[len(names) :])


@pytest.mark.parametrize("path", CALLED)
def test_the_stand_in_takes_what_cupy_takes(path):
    assert_same_parameters(reach(stand_in, path), reach(cupy, path))


def test_the_pool_and_the_rest_are_as_the_stand_in_has_them():
    for name in ("malloc", "free_all_blocks"):
        assert_same_parameters(getattr(stand_in.MemoryPool, name), getattr(cupy.get_default_memory_pool(), name))
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError) and isinstance(cupy.isfinite, cupy.ufunc)
    for owner, names in [
        (cupy.cuda.Device, "compute_capability cublas_handle"),
        (cupy.cuda.MemoryPointer, "ptr"),
        (cupy.ndarray, "data flags nbytes copy all __int__ __rsub__ __dlpack_device__"),
    ]:
        assert all(hasattr(owner, name) for name in names.split())
    assert cupy.cuda.Stream.null.ptr == driver._DEFAULT_STREAM
    with cupyx.errstate(linalg="raise"):
        assert cupyx.geterr()["linalg"] == "raise"


@pytest.mark.parametrize("module", ["runtime", "cublas"])
def test_the_constants_are_cupys(module):
    constants = {name: value for name, value in vars(getattr(stand_in, module)).items() if isinstance(value, int)}
    constants = {name: value for name, value in constants.items() if not name.startswith("_")}
    assert constants and constants == {name: getattr(getattr(cupy.cuda, module), name) for name in constants}


MATRICES = Matrices(1 << 40, True, 8, 64)
REAL_CALLS = {
    "allocate": lambda gpu: gpu.allocate(8),
    "blocks_to_fill": lambda gpu: gpu.blocks_to_fill,
    "clear": lambda gpu: gpu.clear(1 << 40, 8),
    "copy": lambda gpu: gpu.copy(1 << 40, 1 << 41, 8),
    "current": lambda gpu: gpu.current().__enter__(),
    "download": lambda gpu: gpu.download(np.empty(2), 1 << 40),
    "load": lambda gpu: driver.Module(b"\x7fELF", ["kernel"]),
    "multiply": lambda gpu: gpu.multiply(MATRICES, MATRICES, 1 << 40, (1, 8, 8, 8), dtypes.float16, dtypes.float32),
    "synchronize": lambda gpu: gpu.synchronize(),
    "upload": lambda gpu: gpu.upload(1 << 40, np.ones(2)),
}


@pytest.mark.emulated
@pytest.mark.skipif(discovery.has_driver(), reason="a driver would act on these addresses")
@pytest.mark.parametrize("name", REAL_CALLS)
def test_the_real_cupy_gets_as_far_as_the_missing_driver(name):
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="cudaErrorInsufficientDriver"):
        REAL_CALLS[name](driver.Driver(0))


@pytest.mark.emulated
@pytest.mark.skipif(discovery.has_driver(), reason="there is a driver")
def test_the_real_cupy_views_our_memory():
    view = driver.Driver(0).view(1 << 40, np.dtype("float32"), (2, 3), owner=None)
    assert (view.data.ptr, view.shape, view.dtype, view.flags.c_contiguous) == (1 << 40, (2, 3), np.float32, True)


@pytest.mark.skipif(not discovery.has_driver(), reason="it asks the driver")
def test_a_gpu_that_has_been_chosen_has_a_context():
    with driver.Driver(0).current():
        assert driver.has_context(0)


def test_nvrtc_rounds_each_product_and_keeps_subnormal_numbers():
    from cuda.bindings import nvrtc as bindings

    def instructions(options):
        source = b'extern "C" __global__ void kernel(float* x) { x[0] = x[1] * x[2] + x[3]; }'
        _, program = bindings.nvrtcCreateProgram(source, b"kernel.cu", 0, [], [])
        bindings.nvrtcCompileProgram(program, len(options), list(options))
        bindings.nvrtcGetPTX(program, text := bytearray(bindings.nvrtcGetPTXSize(program)[1]))
        return re.findall(r"(\S+)\.f32", re.sub(r".*(ld|st)\.global.*|.*\.reg.*", "", text.decode()))

    assert instructions([]) == ["fma.rn"]
    assert instructions(nvrtc._OPTIONS) == ["mul.rn", "add.rn"]  # With a rounding named, ptxas may not fuse them.


def test_nvrtc_compiles_once_and_says_what_it_refuses(monkeypatch):
    source = 'extern "C" __global__ void kernel(float* x) { x[0] = 1e-40f * x[1]; }'
    binary = nvrtc.compiled(source, 80)
    assert binary.startswith(b"\x7fELF") and binary != nvrtc.compiled(source, 90)
    with pytest.raises(DeviceError, match="undefined"):
        nvrtc.compiled(source.replace("x[1]", "y"), 80)
    assert {80, 90} <= set(nvrtc.capabilities()) and 50 not in nvrtc.capabilities()
    monkeypatch.setattr(nvrtc, "_compile", None)
    assert nvrtc.compiled(source, 80) == binary
