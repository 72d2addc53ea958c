"""Calling programs from Python, and Python from programs."""

import gc
import sys
import weakref

import numpy as np
import pytest
from machine_programs import INTEGER, VECTOR, program, scale

from autograph.runtime.cpu.library import bridge, memory
from autograph.runtime.cpu.library.bridge import Port
from autograph.runtime.cpu.llvm.types import I64, POINTER

NUMBERS = np.arange(6.0)
AWKWARD = {
    "clean": NUMBERS,
    "strided": NUMBERS[::2],
    "reversed": NUMBERS[::-1],
    "unaligned": np.frombuffer(b"." + NUMBERS.tobytes(), offset=1),
    "swapped": NUMBERS.astype(NUMBERS.dtype.newbyteorder()),
    "broadcast": np.broadcast_to(3.0, [4]),
    "empty": NUMBERS[:0],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_any_layout_gives_the_same_result_and_leaks_no_reference(name):
    entry, array = scale(), AWKWARD[name]
    before = sys.getrefcount(array)
    (result,) = entry(None, array)
    assert sys.getrefcount(array) == before
    np.testing.assert_array_equal(result, 2 * array)
    assert result.flags.c_contiguous and result.flags.aligned and not isinstance(result.base, np.ndarray)


def test_a_result_outlives_its_program_and_then_returns_to_the_pool():
    (result,) = scale()(None, NUMBERS)
    gc.collect()
    entry, address = scale(3), result.ctypes.data
    (other,) = entry(None, NUMBERS)
    np.testing.assert_array_equal(result, 2 * NUMBERS)
    del result
    later = [entry(None, NUMBERS)[0] for _ in range(32)]
    assert address in [array.ctypes.data for array in later]


def test_results_can_be_made_read_only_for_good():
    (result,) = scale(writeable=False)(None, NUMBERS)
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.flags.writeable = True


def test_a_thousand_scalars_and_a_matrix_of_fixed_shape():
    def body(function, call, words):
        with function.loop(0, 1000) as index:
            words.load(POINTER, 1000).store(words.load(POINTER, index).load(I64), index)

    entry = program(body, [INTEGER] * 1000, [Port(np.dtype(np.int64), 2, (10, 100))])
    np.testing.assert_array_equal(entry(None, *np.arange(1000))[0], np.arange(1000).reshape(10, 100))


def test_the_entry_holds_what_it_must_keep_alive():
    kept = np.zeros(1)
    entry, reference = bridge.make_entry(0, [], [], kept), weakref.ref(kept)
    del kept
    assert reference() is not None
    del entry
    assert reference() is None


def test_wrong_arguments_are_errors():
    entry = scale()
    for arguments in [(), (None,), (None, NUMBERS, NUMBERS), (None, NUMBERS + 1j)]:
        with pytest.raises(TypeError):
            entry(*arguments)
    with pytest.raises(SystemError, match="rank"):
        entry(None, NUMBERS.reshape(2, 3))


def test_the_host_can_read_words_fill_slots_and_call_back_in():
    inner = scale(10)

    def host(site, address):
        words = bridge.view(address, np.int64, [bridge.word_offsets([VECTOR], [VECTOR])[-1]])
        answer = np.tile(inner(None, bridge.view(int(words[2]), np.float64, [words[4]]))[0] + site, 50)
        bridge.view(memory.reserve_now(address + 16, answer.nbytes), np.float64, answer.shape)[:] = answer
        words[4] = answer.size

    np.testing.assert_array_equal(scale(ask_host=True)(host, NUMBERS)[0], np.tile(20 * NUMBERS + 7, 50))


def test_a_host_exception_passes_through_and_frees_the_outputs():
    addresses = set()

    def host(site, address):
        addresses.add(int(bridge.view(address, np.int64, [3])[2]))
        raise KeyError(site)

    entry = scale(ask_host=True)
    for _ in range(20):
        with pytest.raises(KeyError, match="7"):
            entry(host, NUMBERS[::-1])
    assert len(addresses) == 1


def test_an_interrupt_ends_an_endless_parallel_loop(child):
    source = """
        import os, signal, threading
        from machine_programs import *
        signal.signal(signal.SIGINT, signal.default_int_handler)
        entry = endless()
        for _ in range(2):
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                entry(None)
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert child(source).stdout == "interrupted\n" * 2


def test_exit_is_clean_while_daemon_threads_compute_and_compile(child):
    source = """
        import itertools, threading, time
        from machine_programs import *
        threading.Thread(target=endless(), args=(None,), daemon=True).start()
        threading.Thread(target=lambda: [scale(factor) and None for factor in itertools.count()], daemon=True).start()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.25)

        delays_shutdown_past_a_poll = Slow()
        time.sleep(0.1)
    """
    run = child(source, AUTOGRAPH_CACHE_DIR="")
    assert (run.returncode, run.stderr) == (0, "")
