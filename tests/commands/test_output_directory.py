"""`OutputDirectory.publish`, with a fault injected at each file system call."""

import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from tiny import read_output_files

from mbgen import InputError
from mbgen.artifacts.output_directory import OutputDirectory

OLD_FILES = {
    "c/a.c": b"old a",
    "c/gone.h": b"old",
    "report.html": b"old page",
    "manifest.json": b"1",
}
NEW_FILES = {
    "c/a.c": b"new a",
    "deep/er/b": b"new",
    "report.html": b"new page",
    "manifest.json": b"2",
}
USER_FILES = {"notes.txt": b"mine", "c/main.c": b"mine too"}


def publish_files(path, files):
    output_directory = OutputDirectory(path)
    with output_directory.lock():
        output_directory.publish(files)


def read_files(path):
    with OutputDirectory(path).lock_for_reading():
        return read_output_files(path)


def prepare_directory(path):
    publish_files(path, OLD_FILES)
    for name, content in USER_FILES.items():
        (path / name).write_bytes(content)
    return path


def inject_os_fault(patch, names, call_index, fault):
    """Call `fault` instead of call number `call_index` to the `os` functions in `names`."""
    call_counter = itertools.count()

    def call_or_fail(original, *arguments, **options):
        return fault() if next(call_counter) == call_index else original(*arguments, **options)

    for name in names:
        patch.setattr(os, name, partial(call_or_fail, getattr(os, name)))


MUTATING_FUNCTIONS = ("fsync", "rename", "replace", "unlink", "mkdir", "rmdir")


def test_publish_replaces_only_generated_files(tmp_path):
    publish_files(prepare_directory(tmp_path), NEW_FILES)
    assert read_output_files(tmp_path) == NEW_FILES | USER_FILES


def test_publish_is_atomic_under_kill(tmp_path, monkeypatch):
    """A copy of the directory made just before a call simulates a kill at that call."""
    recovered_outputs = []
    for call_index in itertools.count():
        live_directory = prepare_directory(tmp_path / f"live{call_index}")
        killed_directory = tmp_path / f"killed{call_index}"

        def simulate_kill(live_directory=live_directory, killed_directory=killed_directory):
            shutil.copytree(live_directory, killed_directory)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            inject_os_fault(patch, MUTATING_FUNCTIONS, call_index, simulate_kill)
            try:
                publish_files(live_directory, NEW_FILES)
                break
            except KeyboardInterrupt:
                pass

        # Ctrl-C needs no recovery. A kill may leave a partial build, but never mixes two.
        assert read_output_files(live_directory) in (OLD_FILES | USER_FILES, NEW_FILES | USER_FILES)
        remaining_files = read_output_files(killed_directory).items()
        assert (
            remaining_files <= (OLD_FILES | USER_FILES).items()
            or remaining_files <= (NEW_FILES | USER_FILES).items()
        )
        recovered_outputs.append(read_files(killed_directory))
        assert recovered_outputs[-1] in (OLD_FILES | USER_FILES, NEW_FILES | USER_FILES)
        publish_files(killed_directory, OLD_FILES)
        assert read_output_files(killed_directory) == OLD_FILES | USER_FILES
    assert (
        recovered_outputs[0] == OLD_FILES | USER_FILES
        and recovered_outputs[-1] == NEW_FILES | USER_FILES
    )


@pytest.mark.parametrize("call_index", range(len(NEW_FILES) + 1))
def test_full_disk_keeps_old_output_and_leaves_no_files(tmp_path, monkeypatch, call_index):
    def raise_disk_full():
        raise OSError(errno.ENOSPC, "No space left on device")

    before = set(prepare_directory(tmp_path).rglob("*"))
    inject_os_fault(monkeypatch, ["fsync"], call_index, raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        publish_files(tmp_path, NEW_FILES)
    assert read_output_files(tmp_path) == OLD_FILES | USER_FILES
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["deep/er/b", "deep"])
def test_conflicting_user_file_is_rejected(tmp_path, name):
    (prepare_directory(tmp_path) / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match="mbgen did not write it"):
        publish_files(tmp_path, NEW_FILES)
    assert read_output_files(tmp_path) == OLD_FILES | USER_FILES | {name: b"mine"}


def test_edited_generated_file_is_backed_up(tmp_path):
    (prepare_directory(tmp_path) / "c/a.c").write_bytes(b"my edit")
    publish_files(tmp_path, NEW_FILES)
    (backup,) = (tmp_path / "c").glob("a.c.*.bak")
    assert read_output_files(tmp_path) == NEW_FILES | USER_FILES | {f"c/{backup.name}": b"my edit"}


def test_concurrent_readers_see_only_complete_outputs(tmp_path):
    prepare_directory(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        writes = [
            pool.submit(publish_files, tmp_path, files) for files in [OLD_FILES, NEW_FILES] * 3
        ]
        while not all(future.done() for future in writes):
            assert read_files(tmp_path) in (OLD_FILES | USER_FILES, NEW_FILES | USER_FILES)
    assert [future.result() for future in writes] == [None] * 6
    assert read_output_files(tmp_path) in (OLD_FILES | USER_FILES, NEW_FILES | USER_FILES)
