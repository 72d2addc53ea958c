"""Packing and the matrix product, against NumPy, with inaccessible pages after every operand."""

import ctypes
import mmap
from types import SimpleNamespace

import numpy as np
import pytest

from autograph.runtime.cpu.library import matmul, packing
from autograph.runtime.cpu.llvm import compiler, target
from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import I64, POINTER, VOID

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 47, 49, 63, 64, 65, 96, 130, 200]


def guarded(array):
    """Return a copy that ends just before a page which cannot be touched."""
    length = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + length), mmap.PAGESIZE, 0) == 0
    copy = pages[length - array.nbytes : length].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def matrix(random, rows, columns, dtype, layout="rows"):
    """Return small integers, whose sums are exact in any order."""
    if layout == "transposed":
        return matrix(random, columns, rows, dtype).T
    if layout == "strided":
        return matrix(random, rows, 2 * columns, dtype)[::-1, 1::2]
    return guarded(random.integers(-4, 5, (rows, columns)).astype(dtype))


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


@pytest.fixture(params=["host", "sse2", "avx512", "aarch64"])
def any_tiles(request, monkeypatch):
    """Use the tiles that another target would choose. They are generic IR, so this CPU can run them."""
    with monkeypatch.context() as patch:
        patch.setenv("AUTOGRAPH_TARGET", request.param)
        chosen = SimpleNamespace(current=lambda cpu=target.current(): cpu)
    if request.param != "host":
        monkeypatch.setattr(matmul, "target", chosen)
        monkeypatch.setattr(packing, "target", chosen)


def compile_multiply(native, dtype, **options):
    types = POINTER, I64, I64, POINTER, I64, I64, POINTER, I64, I64, I64, I64, I64
    return native(lambda *parameters: matmul.multiply(dtype, *parameters, **options), *types)


def compile_pack(native, dtype, by_rows=False):
    def body(b, row_stride, column_stride, k, n, packed):
        matmul.pack(dtype, b, row_stride, 1 if by_rows else column_stride, k, n, packed)

    run = native(body, POINTER, I64, I64, I64, I64, POINTER)

    def pack(b):
        (k, n), width = b.shape, matmul.panel_width(dtype)
        packed = guarded(np.full((-(-n // width), k, width), np.nan, dtype))
        run(b, *strides(b), k, n, packed)
        return packed

    return pack


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_packing_gives_zero_filled_panels(dtype, native, any_tiles):
    random, width = np.random.default_rng(0), matmul.panel_width(dtype)
    general, by_rows = compile_pack(native, dtype), compile_pack(native, dtype, by_rows=True)
    for k, n in random.choice([0, *SIZES], (30, 2)).tolist():
        for pack, layout in [(by_rows, "rows"), (general, "rows"), (general, "transposed"), (general, "strided")]:
            b = matrix(random, k, n, dtype, layout)
            padded = np.pad(b, [(0, 0), (0, -n % width)])
            np.testing.assert_array_equal(pack(b), padded.reshape(k, -(-n // width), width).transpose(1, 0, 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_any_shape_and_layout(dtype, native, any_tiles):
    random, width = np.random.default_rng(0), matmul.panel_width(dtype)
    multiply, pack = compile_multiply(native, dtype), compile_pack(native, dtype, by_rows=True)
    shapes = [
        *random.choice([0, *SIZES], (150, 3)).tolist(),
        (301, 300, 270),
        (1, 600, 333),
        (9, 70, 1100),
        (1, 9, 200),
    ]
    for index, (m, k, n) in enumerate(shapes):
        a = matrix(random, m, k, dtype, ["transposed", "rows", "strided"][index % 3])
        b = matrix(random, k, n, dtype)
        for right, accumulate in [((b, n, width), index % 2), ((pack(b), width, k * width), 1 - index % 2)]:
            wider = matrix(random, m, n + 3, dtype)
            expected = wider.copy()
            expected[:, 3:] = a @ b + accumulate * wider[:, 3:]
            multiply(a, *strides(a), *right, wider[:, 3:], n + 3, m, n, k, accumulate)
            np.testing.assert_array_equal(wider, expected, err_msg=f"{m} x {k} x {n}")


def test_a_known_shape_cut_into_blocks_needs_only_its_own_kernels(native, any_tiles):
    random, width = np.random.default_rng(1), matmul.panel_width("float32")
    for m, n in [*random.choice(SIZES, (20, 2)).tolist(), (1, 96), (1, 200)]:
        multiply = compile_multiply(native, "float32", shape=(m, n))
        a, b, c = (matrix(random, *shape, "float32") for shape in [(m, 5), (5, n), (m, n)])
        for row in range(0, m, 12):
            for column in range(0, n, 6 * width):
                block = c[row : row + 12, column : column + 6 * width]
                multiply(a[row:], 5, 1, b[:, column:], n, width, block, n, *block.shape, 5, 0)
        np.testing.assert_array_equal(c, a @ b, err_msg=f"{m} x {n}")


def test_nan_and_infinity_reach_only_their_own_rows_and_columns(native):
    a, b, c = np.ones((7, 3), np.float32), np.ones((3, 21), np.float32), np.empty((7, 21), np.float32)
    a[6, 1], b[2, 20] = np.inf, np.nan
    compile_multiply(native, "float32")(a, 3, 1, b, 21, matmul.panel_width("float32"), c, 21, 7, 21, 3, 0)
    np.testing.assert_array_equal(c, (a[:, :, None] * b).sum(axis=1))


def test_plans_cut_at_panels_and_leave_small_products_whole():
    for m, n, k in np.random.default_rng(0).choice([None, 0, 1, 10, 64, 777, 10**6], (200, 3)):
        plan = matmul.plan("float32", m, n, k)
        assert plan.rows > 0 and plan.columns > 0 and plan.columns % matmul.panel_width("float32") == 0
    small, large = matmul.plan("float32", 16, 192, 64), matmul.plan("float32", 768, 768, 768)
    assert not small.pack and small.rows >= 16 and small.columns >= 192
    assert large.pack and large.rows * large.columns <= 768 * 768 / 16


@pytest.mark.parametrize(("name", "instruction"), [("avx2", "vfmadd"), ("avx512", "%zmm"), ("aarch64", "fmla")])
def test_the_widest_kernel_keeps_its_sums_in_registers(name, instruction, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_TARGET", name)
    module = Module()
    a, b, c, k = module.function("subject", VOID, POINTER, POINTER, POINTER, I64).parameters
    matmul.multiply("float32", a, k, 1, b, 768, matmul.panel_width("float32"), c, 768, 768, 768, k)
    (driver,) = module.parts
    (kernel,) = driver().parts
    inner_loop = compiler.assembly(kernel()).split(".LBB")
    inner_loop = max(inner_loop, key=lambda block: block.count("fm"))
    assert instruction in inner_loop
    assert "rsp" not in inner_loop and "[sp" not in inner_loop
