"""Targets, loading and unloading, and the cache on disk."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from machine_programs import scale

from autograph.runtime.cpu.library import bridge, memory, threads
from autograph.runtime.cpu.llvm import cache, compiler, jit, target
from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import F32, I32, I64, POINTER, VOID


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def multiply_add():
    module = Module()
    (data,) = module.function("subject", VOID, POINTER).parameters
    vector = data.load(F32.with_lanes(target.current().lanes(F32)))
    data.store(vector.multiply_add(vector, 1.5))
    return module


@pytest.mark.parametrize(
    ("name", "expected"), [("sse2", "mulps"), ("avx2", "%ymm"), ("avx512", "%zmm"), ("aarch64", "fmla")]
)
def test_each_target_uses_its_own_vectors(name, expected, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_TARGET", name)
    assert expected in compiler.assembly(multiply_add())


def test_a_foreign_target_compiles_the_library_but_runs_nothing(folder, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_TARGET", "aarch64" if target.current().is_x86 else "avx2")
    module = Module()
    task = module.function("task", I32, POINTER, I64, I64)
    memory.release(task.parameters[0])
    bridge.detach(task.parameters[0])
    task.return_(threads.parallel(task, task.parameters[0], 2, 2))
    with pytest.raises(jit.NotRunnableError, match="AUTOGRAPH_TARGET"):
        jit.load(module)
    assert len(os.listdir(folder)) == 4


def test_an_unknown_target_is_refused(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_TARGET", "z80")
    with pytest.raises(ValueError, match="avx2"):
        target.current()


def test_a_missing_symbol_or_invalid_code_is_an_exception():
    module = Module()
    function = module.function("subject", VOID)
    function.call("no_such_function", VOID)
    with pytest.raises(RuntimeError):
        jit.load(module)
    function.statement("%early = add i64 %late, 1\n%late = add i64 1, 1")
    with pytest.raises(RuntimeError, match="dominate"):
        jit.load(module)


def test_thorough_functions_hoist_invariant_loads():
    def loads_before_the_loop(thorough):
        module = Module()
        function = module.function("subject", VOID, POINTER, POINTER, I64, noalias=[0, 1])
        function.thorough = thorough
        source, result, count = function.parameters
        with function.loop(0, count) as index:
            result.store(source.load(F32) * index.cast(F32), index)
        text = compiler.optimised_ir(module)
        return text.index("load") < text.index("phi")

    assert [loads_before_the_loop(False), loads_before_the_loop(True)] == [False, True]


def test_threads_compile_and_drop_at_once(folder):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda factor: scale(factor % 6)(None, np.ones(1))[0][0], range(24)))
    assert results == [factor % 6 for factor in range(24)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropped_code_is_freed(child):
    source = """
        from machine_programs import *
        for factor in range(220):
            if factor == 20:
                before = resident_megabytes()
            scale(factor)
        print(resident_megabytes() - before)
    """
    assert float(child(source, AUTOGRAPH_CACHE_DIR="").stdout) < 4


def test_a_second_compilation_comes_from_a_private_cache(folder, monkeypatch):
    code = compiler.object_code(multiply_add())
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode | entry.stat().st_mode) & 0o077 == 0
    monkeypatch.setattr(compiler, "_optimised", None)
    assert compiler.object_code(multiply_add()) == code


def test_the_key_covers_the_target_the_pipeline_and_the_versions(folder, monkeypatch):
    module = multiply_add()
    for name in ("sse2", "avx2"):
        monkeypatch.setenv("AUTOGRAPH_TARGET", name)
        compiler.object_code(module)
    module.functions["subject"].thorough = True
    compiler.object_code(module)
    monkeypatch.setattr("llvmlite.__version__", "99")
    compiler.object_code(module)
    assert len(os.listdir(folder)) == 4


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-1] + b"\xcc"])
def test_a_damaged_entry_is_rebuilt(damage, folder):
    code = compiler.object_code(multiply_add())
    (entry,) = folder.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert compiler.object_code(multiply_add()) == code
    assert entry.read_bytes() == sound


def test_an_entry_under_the_wrong_name_is_not_used(folder):
    cache.write("0a", b"code")
    (entry,) = folder.iterdir()
    entry.rename(folder / entry.name.replace("0a", "0b"))
    assert cache.read("0b") is None


@pytest.mark.parametrize("what", ["folder", "entry"])
def test_what_others_can_write_is_not_loaded(what, folder):
    cache.write("0a", b"code")
    assert cache.read("0a") == b"code"
    (folder if what == "folder" else next(folder.iterdir())).chmod(0o777)
    assert cache.read("0a") is None


def test_an_unusable_or_full_folder_is_bypassed(folder, monkeypatch):
    folder.write_text("a file in the folder's place")
    assert scale(3)(None, np.ones(1))[0] == 3

    def no_space(*_):
        raise OSError(28, "No space left on device")

    folder.unlink()
    monkeypatch.setattr(os, "replace", no_space)
    assert scale(3)(None, np.ones(1))[0] == 3
    assert os.listdir(folder) == []


def test_the_cache_keeps_to_its_limit_and_to_its_own_files(folder, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_CACHE_BYTES", "10000")
    folder.mkdir(0o700)
    (folder / "notes.txt").write_text("")
    for number in range(40):
        cache.write(cache.key_of(number), bytes(1000))
    assert 5000 < sum(entry.stat().st_size for entry in folder.iterdir()) <= 10000
    assert (folder / "notes.txt").exists()


def test_processes_can_race_to_fill_the_cache(folder, child):
    source = "from machine_programs import *; print(scale(4)(None, np.ones(1))[0])"
    with ThreadPoolExecutor(3) as pool:
        assert [run.stdout for run in pool.map(child, [source] * 3)] == ["[4.]\n"] * 3
