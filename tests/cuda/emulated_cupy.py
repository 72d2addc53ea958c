"""A stand-in for the part of CuPy that the back end calls, on the CPU. `test_cupy_calls.py` holds it to the real one.

Its memory starts as poison and lies between guard zones, and each copy must stay inside one allocation.
"""

import contextlib
import ctypes
import weakref
from types import SimpleNamespace

import numpy as np
from emulated_kernels import KernelFault, Kernels

GUARD_BYTES = 512
POISON, GUARD = 0xFF, 0xFE  # As floats they are NaN and huge, and as indices they are negative.


class Machine:
    """What a test may set."""

    capabilities = ("90", "90")  # Of each GPU.
    reversed_order = False
    capacity = 1 << 31
    cached = 0  # Bytes that were freed, and that the pool still holds.
    current = 0
    contexts = frozenset()  # The GPUs that have been chosen.
    stream = None  # The current one, unless that is the default.
    live = weakref.WeakValueDictionary()  # By address.


def at(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8) if size else np.empty(0, np.uint8)


def on_device(address, size):
    candidates = [Machine.live[address]] if address in Machine.live else list(Machine.live.values())
    if not any(each.ptr <= address and address + size <= each.ptr + each.size for each in candidates):
        raise KernelFault(f"{size} bytes at {address:#x} are not inside one allocation")
    return at(address, size)


class Allocated:
    def __init__(self, size):
        self.storage = np.full(size + 2 * GUARD_BYTES, POISON, np.uint8)
        self.storage[:GUARD_BYTES] = self.storage[-GUARD_BYTES:] = GUARD
        self.ptr, self.size, self.device = self.storage.ctypes.data + GUARD_BYTES, size, Machine.current
        Machine.live[self.ptr] = self

    def check(self):
        if self.device != Machine.current:
            raise KernelFault("memory of another GPU was used")
        if (
            self.storage[:GUARD_BYTES].tobytes() + self.storage[-GUARD_BYTES:].tobytes()
            != bytes([GUARD]) * 2 * GUARD_BYTES
        ):
            raise KernelFault("a guard zone was written")

    def __del__(self, machine=Machine):
        machine.cached += self.size
        self.storage[:] = 0xFD


class MemoryPool:
    def malloc(self, size):
        if size > 1 << 20 or Machine.capacity < 1 << 31:
            used = sum(each.size for each in list(Machine.live.values()) if isinstance(each, Allocated))
            if used + Machine.cached + size > Machine.capacity:
                raise MemoryError(size)
        return Allocated(size)

    def free_all_blocks(self):
        Machine.cached = 0


class Device:
    cublas_handle = 1

    def __init__(self, device):
        self.compute_capability = Machine.capabilities[device]


class Stream:
    """Work on the default stream is done at once. That on another waits in `pending` until something waits for it."""

    capturing = weakref.WeakValueDictionary()  # By `ptr`.

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.pending, self.non_blocking = 0 if null else id(self), [], non_blocking

    def begin_capture(self):
        assert self.non_blocking, "work on the default stream would end the capture"
        Stream.capturing[self.ptr] = self

    def end_capture(self):
        return Graph(Stream.capturing.pop(self.ptr).pending)

    def use(self):
        Machine.stream = self

    def record(self):
        return list(self.pending)

    def wait_event(self, event):
        for work in event:
            work()


Stream.null = Stream(null=True)


class Graph:
    def __init__(self, launches):
        self.launches = launches

    def launch(self, stream):
        assert stream is Stream.null
        for launch in self.launches:
            launch()


def get_current_stream():
    return Machine.stream or Stream.null


class Module:
    functions = weakref.WeakValueDictionary()  # By `ptr`. They go when their module does.

    def load(self, cubin):
        self.kernels, self.own = Kernels(cubin.decode()), []

    def get_function(self, name):
        self.own.append(function := Function(self.kernels, name))
        Module.functions[function.ptr] = function
        return function


class Function:
    def __init__(self, kernels, name):
        self.kernels, self.name, self.ptr = kernels, name, id(self)


def launchKernel(
    f, grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z, shared_mem_bytes, stream,
    kernel_params, extra,
):  # fmt: skip
    assert (grid_dim_y, grid_dim_z, block_dim_y, block_dim_z, shared_mem_bytes, extra) == (1, 1, 1, 1, 0, 0)
    kernels, name = Module.functions[f].kernels, Module.functions[f].name
    words = at(ctypes.c_void_p.from_address(kernel_params).value, 8 * kernels.facts[name][1]).view(np.int64).copy()

    def launch():
        kernels.launch(name, grid_dim_x, block_dim_x, words, Machine.reversed_order)
        for memory in map(Machine.live.get, words.tolist()):
            if isinstance(memory, Allocated):
                memory.check()

    if stream:
        Stream.capturing[stream].pending.append(launch)
    else:
        launch()


def has_context(number):
    return number in Machine.contexts


class runtime:
    CUDARuntimeError = RuntimeError
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
    cudaDevAttrMultiProcessorCount = 16
    CUDA_R_32F, CUDA_R_64F, CUDA_R_16F = 0, 1, 2

    def getDeviceCount():
        return len(Machine.capabilities)

    def getDevice():
        return Machine.current

    def setDevice(device):
        Machine.current, Machine.contexts = device, Machine.contexts | {device}

    def deviceGetAttribute(attrib, device):
        return {runtime.cudaDevAttrMultiProcessorCount: 1}[attrib]

    def memcpy(dst, src, size, kind):
        target = (at if kind == runtime.memcpyDeviceToHost else on_device)(dst, size)
        target[:] = (at if kind == runtime.memcpyHostToDevice else on_device)(src, size)

    def memcpyAsync(dst, src, size, kind, stream):
        assert kind == runtime.memcpyDeviceToDevice, "the host's memory might be freed before the copy"
        runtime.memcpy(dst, src, size, kind)

    def memsetAsync(ptr, value, size, stream):
        on_device(ptr, size)[:] = value

    def streamSynchronize(stream):
        pass


class cublas:
    CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT = 0, 1, 68, 70, -1

    def gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc,
        strideC, batchCount, computeType, algo,
    ):  # fmt: skip
        def matrices(address, kind, transposed, rows, columns, leading, stride):
            """Column by column, as in cuBLAS's manual."""
            dtype = np.dtype({runtime.CUDA_R_32F: "f4", runtime.CUDA_R_64F: "f8", runtime.CUDA_R_16F: "f2"}[kind])
            rows, columns = (columns, rows) if transposed else (rows, columns)
            assert leading >= max(1, rows)
            memory = on_device(address, ((batchCount - 1) * stride + (columns - 1) * leading + rows) * dtype.itemsize)
            steps = [step * dtype.itemsize for step in (stride, 1, leading)]
            stored = np.ndarray((batchCount, rows, columns), dtype, memory, 0, steps)
            return stored.mT if transposed else stored

        total = np.dtype({cublas.CUBLAS_COMPUTE_32F: "f4", cublas.CUBLAS_COMPUTE_64F: "f8"}[computeType])
        assert [at(x, total.itemsize).view(total)[0] for x in (alpha, beta)] == [1, 0] and Atype == Btype
        a, b = matrices(A, Atype, transa, m, k, lda, strideA), matrices(B, Btype, transb, k, n, ldb, strideB)
        with np.errstate(all="ignore"):
            matrices(C, Ctype, False, m, n, ldc, strideC)[...] = a.astype(total) @ b.astype(total)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.owner = ptr, size, owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class ndarray:
    """Like CuPy's, it is no NumPy array, and refuses to become one."""

    def __init__(self, shape, dtype, memptr):
        self.elements, self.data = on_device(memptr.ptr, memptr.mem.size).view(dtype).reshape(shape), memptr
        self.number = Machine.current

    @classmethod
    def holding(cls, elements, owner=None):
        array = cls.__new__(cls)
        array.elements, array.owner, array.number = np.asarray(elements), owner, Machine.current
        array.ptr, array.size = array.elements.ctypes.data, array.elements.nbytes
        array.data = SimpleNamespace(ptr=array.ptr)
        Machine.live.setdefault(array.ptr, array)
        return array

    shape = property(lambda self: self.elements.shape)
    dtype = property(lambda self: self.elements.dtype)
    nbytes = property(lambda self: self.elements.nbytes)
    flags = property(lambda self: self.elements.flags)

    def get(self):
        return self.elements.copy()

    def copy(self):
        return ndarray.holding(self.elements.copy())

    def all(self):
        return self.elements.all()

    def __int__(self):
        return int(self.elements)

    def __getitem__(self, key):
        return ndarray.holding(self.elements[key], self)

    def __setitem__(self, key, value):
        self.elements[key] = value

    def __rsub__(self, other):
        return ndarray.holding(other - self.elements)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy:
            raise BufferError("CuPy copies only for an export to the CPU")
        return self

    def __dlpack_device__(self):
        return 2, self.number


def from_dlpack(array):
    return array.__dlpack__(stream=1, max_version=(1, 0))


def _lifted(function):
    def routine(*arguments):
        with np.errstate(all="ignore"):
            result = function(*[x.elements if isinstance(x, ndarray) else x for x in arguments])
        return tuple(map(ndarray.holding, result)) if isinstance(result, tuple) else ndarray.holding(result)

    routine.__wrapped__ = function
    return routine


empty = _lifted(lambda shape, dtype: np.empty(shape, dtype))
asarray = _lifted(lambda a, dtype=None, order=None: np.array(a, dtype, order=order))
ascontiguousarray = _lifted(lambda a: np.array(a, order="C"))
argsort = _lifted(lambda a, axis, kind: np.argsort(a, axis, kind))
swapaxes = _lifted(lambda a, axis1, axis2: np.swapaxes(a, axis1, axis2))
isfinite = _lifted(lambda x: np.isfinite(x))
linalg = SimpleNamespace(
    cholesky=_lifted(lambda a: np.linalg.cholesky(a)),
    det=_lifted(lambda a: np.linalg.det(a)),
    eigh=_lifted(lambda a, UPLO: np.linalg.eigh(a, UPLO)),
    qr=_lifted(lambda a, mode: np.linalg.qr(a, mode)),
    slogdet=_lifted(lambda a: np.linalg.slogdet(a)),
    solve=_lifted(lambda a, b: np.linalg.solve(a, b)),
    svd=_lifted(lambda a, full_matrices: np.linalg.svd(a, full_matrices)),
)
driver = SimpleNamespace(launchKernel=launchKernel)
cuda = SimpleNamespace(
    Device=Device,
    Graph=Graph,
    MemoryPointer=MemoryPointer,
    Module=Module,
    Stream=Stream,
    UnownedMemory=UnownedMemory,
    cublas=cublas,
    driver=driver,
    get_current_stream=get_current_stream,
    runtime=runtime,
)


def get_default_memory_pool():
    return MemoryPool()


def errstate(*, linalg):
    return contextlib.nullcontext()
