import ctypes
import logging
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import require_programs

from mbgen import ToolError
from mbgen.toolchain import compiler, get_host_compiler, load_library

HALF_SOURCES = {"half.c": "double half(double x) { return x / 2; }"}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MBGEN_CACHE", str(tmp_path / "a cäche"))
    return tmp_path / "a cäche"


def test_unpickled_function_is_recompiled(tmp_path, monkeypatch):
    half = load_library(HALF_SOURCES).half
    half.argtypes, half.restype = [ctypes.c_double], ctypes.c_double
    monkeypatch.setenv("MBGEN_CACHE", str(tmp_path / "other"))
    assert pickle.loads(pickle.dumps(half))(3) == 1.5
    assert len(list((tmp_path / "other").iterdir())) == 1


def test_concurrent_builds_compile_once(cache_directory, caplog):
    with ThreadPoolExecutor(3) as pool, caplog.at_level(logging.INFO, "mbgen"):
        assert all(library.half for library in pool.map(load_library, [HALF_SOURCES] * 3))
    assert len(list(cache_directory.iterdir())) == len(caplog.messages) == 1


def test_runtime_library_is_linked_only_if_needed(monkeypatch):
    calls, run = [], compiler.Compiler.run
    monkeypatch.setattr(
        compiler.Compiler, "run", lambda self, *args: calls.append(args[0]) or run(self, *args)
    )
    flags = ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0", "-O2", "-g", "-Wl,-e,f"]
    for operator in "*/":  # a Cortex-M0 has no divide instruction
        source = f"int f(int a, int b) {{ return a {operator} b; }}"
        image = compiler.get_zig_compiler().build({"f.c": source}, flags, ".elf").read_bytes()
        assert (b"__aeabi_idiv" in image) == (operator == "/")
    assert ["-rtlib=none" in call for call in calls if "f.c" in call] == [True, True, False]


def test_failed_build_leaves_cache_empty(cache_directory):
    with pytest.raises(ToolError, match=r"bad\.c"):
        load_library({"bad.c": "not C"})
    assert not list(cache_directory.iterdir())


@require_programs("gcc")
def test_cc_flags_are_in_cache_key(monkeypatch):
    for number in (1, 2):
        monkeypatch.setenv("CC", f'"{shutil.which("gcc")}" -DN={number}')
        assert load_library({"n.c": "int n(void) { return N; }"}).n() == number


def test_cpus_do_not_share_cache_entries(cache_directory, monkeypatch):
    assert "#define __STDC__ 1" in compiler._query_native_macros(get_host_compiler())
    for macros in ("#define __AVX2__ 1", "#define __AVX512F__ 1"):
        monkeypatch.setattr(compiler, "_query_native_macros", lambda _, macros=macros: macros)
        load_library(HALF_SOURCES)
    assert len(list(cache_directory.iterdir())) == 2


def test_compiles_and_cache_hits_are_logged(caplog):
    with caplog.at_level(logging.DEBUG, "mbgen"):
        for _ in range(2):
            load_library(HALF_SOURCES)
    assert [message.split()[0] for message in caplog.messages] == ["Compiled", "Cache"]


def test_missing_compiler_error_gives_hint(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ToolError, match="Correct the variable CC"):
        get_host_compiler().get_version()
