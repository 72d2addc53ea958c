"""Slots and the pool behind them."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from autograph.runtime.cpu.library import bridge, memory
from autograph.runtime.cpu.llvm.types import I64, POINTER


@pytest.fixture
def reserve(native):
    return native(lambda slot, size, keep: memory.reserve(slot, size, keep).cast(I64), POINTER, I64, I64, result=I64)


@pytest.fixture
def release(native):
    return native(memory.release, POINTER)


def empty_slot():
    return np.zeros(2, np.int64)


@pytest.mark.parametrize("size", [1, 64, 65, 1000, 4096, 20_000, 3_000_000])
def test_a_buffer_is_aligned_roomy_and_reused(size, reserve, release):
    slot = empty_slot()
    assert reserve(slot, size, 0)
    data, capacity = slot.tolist()
    assert data % 64 == 0
    assert size <= capacity <= max(64, 1.25 * size)
    bridge.view(data, np.uint8, [capacity])[:] = 1
    release(slot)
    release(slot)
    assert slot.tolist() == [0, 0]
    assert reserve(slot, size, 0)
    assert slot[0] == data
    release(slot)


def test_growth_keeps_the_contents_and_doubles(reserve, release):
    slot, capacities = empty_slot(), set()
    for count in range(3000):
        assert reserve(slot, 8 * (count + 1), 8 * count)
        bridge.view(int(slot[0]), np.int64, [count + 1])[count] = count
        capacities.add(int(slot[1]))
    np.testing.assert_array_equal(bridge.view(int(slot[0]), np.int64, [3000]), np.arange(3000))
    assert len(capacities) <= 10
    release(slot)


@pytest.mark.parametrize("size", [-1, -(2**63), 2**63 - 1, 2**47])
def test_an_impossible_size_fails_and_leaves_the_slot(size, reserve, release):
    slot = empty_slot()
    reserve(slot, 100, 0)
    before = slot.tolist()
    assert not reserve(slot, size, 100)
    assert slot.tolist() == before
    with pytest.raises(MemoryError):
        memory.reserve_now(slot.ctypes.data, size)
    release(slot)


def test_large_buffers_start_at_different_offsets_in_a_page(reserve, release):
    slots = [empty_slot() for _ in range(6)]
    assert all(reserve(slot, 5 << 20, 0) for slot in slots)
    assert len({slot[0] % 4096 for slot in slots}) == len(slots)
    for slot in slots:
        release(slot)


def test_threads_never_share_a_block(native):
    def body(mark):
        function = mark.function
        slot, clashes = function.stack(16), function.local(I64, 0)
        function.clear(slot, 16)
        with function.loop(0, 200_000):
            memory.reserve(slot, 64)
            data = memory.Slot(slot).data
            data.atomic_store(mark)
            clashes.value += (data.atomic_load() != mark).cast(I64)
            memory.release(slot)
        return clashes.value

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(native(body, I64, result=I64), range(4))) == [0] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_pool_is_bounded(child):
    source = """
        from machine_programs import *
        entry, ones = scale(), np.ones(4 << 20)
        before = resident_megabytes()
        results = [entry(None, ones) for _ in range(12)]
        del results
        print(resident_megabytes() - before)
    """
    assert float(child(source).stdout) < memory.POOL_BYTES / 1e6 + 10


@pytest.mark.parametrize(
    "fault", ["", "bridge.view(address, 'f8', [4])[3]", "del result; bridge.view(address, 'f8', [1])[0]"]
)
def test_debug_mode_traps_overruns_and_use_after_release(fault, child):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        from machine_programs import *
        slot = np.zeros(2, np.int64)
        assert np.isnan(bridge.view(memory.reserve_now(slot.ctypes.data, 40), "f8", [5])).all()
        (result,) = scale()(None, np.ones(3))
        address = result.ctypes.data
        print(result, flush=True)
        {fault}
    """
    run = child(source, AUTOGRAPH_DEBUG_MEMORY="1")
    assert run.stdout == "[2. 2. 2.]\n"
    assert run.returncode in ((-signal.SIGSEGV, -signal.SIGBUS) if fault else (0,))
