"""The thread pool and the count of threads."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from machine_programs import who_ran

from autograph.runtime.cpu.library import thread_count


@pytest.fixture
def run():
    thread_count.set_thread_count(4)
    yield who_ran()
    thread_count.set_thread_count(0)


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_each_chunk_runs_once_on_an_allowed_thread(threads, run):
    thread_count.set_thread_count(threads)
    for chunks in [0, 1, 2, 3, 7, 100, 5001] * 30:
        counts, owners, status = run(chunks)
        assert (counts == 1).all()
        assert (owners < threads).all()
        assert status == 0


def test_parked_workers_wake_and_start_on_their_own_ranges(run):
    for _ in range(2):
        time.sleep(0.02)
        owners = run(8, pause=30_000)[1]
        assert list(owners[::2]) == [0, 1, 2, 3]


def test_a_failing_chunk_stops_the_job_but_not_the_next(run):
    counts, _, status = run(400, pause=500, failing=3)
    assert status == 5
    assert counts.sum() < 400
    assert run(400)[0].sum() == 400


def test_callers_that_find_the_pool_busy_do_the_work_themselves(run):
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda chunks: (run(chunks)[0] == 1).all(), range(1500)))


@pytest.mark.parametrize("busy", [False, True])
def test_a_forked_child_has_a_pool_of_its_own(busy, child):
    source = f"""
        import os, threading, time, warnings
        from machine_programs import *
        from autograph.runtime.cpu.library.thread_count import set_thread_count
        set_thread_count(2)
        run = who_ran()
        run(4)
        if {busy}:
            warnings.simplefilter("ignore")
            other = threading.Thread(target=run, args=(4, 150_000))
            other.start()
            time.sleep(0.05)
        if not (process := os.fork()):
            os._exit(len(set(run(4, 30_000)[1])) + int(scale(40)(None, np.ones(1))[0][0]))
        if {busy}:
            other.join()
        print(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), len(set(run(4, 30_000)[1])))
    """
    result = child(source)
    assert (result.stdout, result.stderr) == ("42 2\n", "")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_count_follows_affinity_without_loading_llvm(child):
    source = """
        import os, sys
        from autograph.runtime.cpu.library.thread_count import get_thread_count
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(get_thread_count(), "llvmlite" in sys.modules)
    """
    assert child(source).stdout == "1 False\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"member": "0::/a/b", "a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"member": "0::/", "cpu.max": "50000 100000"}, 1),
        ({"member": "3:cpu:/gone", "cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"member": "3:cpu:/", "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 256),
    ],
)
def test_the_quota_is_the_least_of_the_enclosing_groups(files, expected, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert thread_count.cpu_quota(str(tmp_path / "member"), str(tmp_path)) == expected


def test_a_bad_count_is_refused():
    with pytest.raises(ValueError, match="-1"):
        thread_count.set_thread_count(-1)
    with pytest.raises(TypeError):
        thread_count.set_thread_count(1.5)
