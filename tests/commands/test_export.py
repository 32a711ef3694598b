"""Exporting over an earlier export: user edits, new builds and a full disk."""

import shutil
import zipfile

import pytest
from disk_faults import iterate_disk_failures, read_tree
from tiny import read_output_files, replace_in_file

from mbgen import InputError, build
from mbgen.commands.deploy import export

SKETCH = "examples/Loop/Loop.ino"
FORMATS = ("arduino", "platformio", "cmake")


@pytest.fixture(scope="module")
def second_build(tiny_built, tmp_path_factory):
    """A build with the same name as `tiny_built` and another table."""
    root = shutil.copytree(tiny_built.parent, tmp_path_factory.mktemp("second") / "copy")
    replace_in_file(root / "tiny.toml", "weight = 10", "weight = 14")
    assert build(root / "tiny.toml", root / "out").passed
    return root


@pytest.fixture(params=["default", "out"])
def out(request, tmp_path):
    return tmp_path / "packages" if request.param == "out" else None


@pytest.fixture
def rebuild(second_build, tiny_copy):
    return lambda: shutil.copytree(second_build, tiny_copy.parent, dirs_exist_ok=True)


def split_backups(directory):
    """Return the files of `directory` that are not backups, and the contents of the backups."""
    files = read_output_files(directory)
    backups = [files.pop(name) for name in list(files) if name.endswith(".bak")]
    return files, backups


def export_fresh(output_directory, kind, tmp_path):
    return read_output_files(export(output_directory, kind, tmp_path / "fresh").path.parent)


def test_edited_sketch_is_kept_and_other_files_are_updated(tiny_copy, out, rebuild, tmp_path):
    package = export(tiny_copy, "platformio", out).path
    (package / SKETCH).write_text("my sketch")
    (package / "src/main.c").write_text("my file")
    old_table = (package / "src/tiny.c").read_bytes()
    rebuild()
    expected = export_fresh(tiny_copy, "platformio", tmp_path)
    assert expected["tiny/src/tiny.c"] != old_table
    expected |= {f"tiny/{SKETCH}": b"my sketch", "tiny/src/main.c": b"my file"}
    for _ in range(2):
        assert "Loop.ino" in dict(export(tiny_copy, "platformio", out).notes)["Kept"]
        assert read_output_files(package.parent) == expected


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("arduino", "tiny.zip"),
        ("platformio", "tiny/src/mbgen_math.h"),
        ("cmake", "tiny/CMakeLists.txt"),
    ],
)
def test_replaced_edited_file_is_backed_up(tiny_copy, out, rebuild, tmp_path, kind, name):
    parent = export(tiny_copy, kind, out).path.parent
    (parent / name).write_text("my edit")
    rebuild()
    assert ".bak" in dict(export(tiny_copy, kind, out).notes)["Backup"]
    assert split_backups(parent) == (export_fresh(tiny_copy, kind, tmp_path), [b"my edit"])


def test_edited_backup_is_not_overwritten(tiny_copy):
    package = export(tiny_copy, "cmake").path
    (package / "src/tiny.c").write_text("first")
    export(tiny_copy, "cmake")
    next(package.glob("src/*.bak")).write_text("second")
    (package / "src/tiny.c").write_text("first")
    export(tiny_copy, "cmake")
    assert sorted(split_backups(package)[1]) == [b"first", b"second"]


@pytest.mark.parametrize("kind", FORMATS)
def test_export_without_ledger_is_updated_and_backed_up(tiny_copy, out, rebuild, tmp_path, kind):
    package = export(tiny_copy, kind, out).path
    shutil.rmtree(package.parent / ".mbgen")
    if kind == "arduino":
        with zipfile.ZipFile(package, "a") as archive:
            archive.writestr("tiny/notes.txt", "my edit")
    else:
        (package / "src/tiny.c").write_text("my edit")
        (package / "src/mbgen_obsolete.h").write_text("from the old build")
    old_files = read_output_files(package.parent)
    rebuild()
    export(tiny_copy, kind, out)
    files, backups = split_backups(package.parent)
    assert files == export_fresh(tiny_copy, kind, tmp_path)
    replaced = [content for name, content in old_files.items() if files.get(name) != content]
    assert sorted(backups) == sorted(replaced)


@pytest.mark.parametrize("name", ["tiny.zip", "tiny/CMakeLists.txt"])
def test_conflicting_user_file_is_rejected(tiny_built, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("my file")
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match="exists, and differs"):
        export(tiny_built, "arduino" if name.endswith(".zip") else "cmake", tmp_path)
    assert read_tree(tmp_path) == before


def test_two_formats_in_one_directory_are_updated_together(tiny_copy, rebuild, tmp_path):
    for kind in ("platformio", "cmake"):
        export(tiny_copy, kind, tmp_path / "both")
    rebuild()
    export(tiny_copy, "cmake", tmp_path / "both")
    expected = {}
    for kind in ("platformio", "cmake"):
        expected |= export_fresh(tiny_copy, kind, tmp_path / kind)
    assert read_output_files(tmp_path / "both") == expected


def test_export_into_output_directory_preserves_build(tiny_copy):
    before = read_output_files(tiny_copy)
    export(tiny_copy, "arduino", tiny_copy)
    assert read_output_files(tiny_copy).items() > before.items()


@pytest.mark.parametrize("kind", ["arduino", "cmake"])
def test_full_disk_changes_nothing_and_retry_succeeds(
    tiny_copy, rebuild, tmp_path, monkeypatch, kind
):
    out = tmp_path / "packages"
    out.mkdir()
    for build_name in ("first", "second"):
        before = read_tree(out)
        for _ in iterate_disk_failures(monkeypatch, lambda: export(tiny_copy, kind, out)):
            assert read_tree(out) == before
        assert read_output_files(out) == export_fresh(tiny_copy, kind, tmp_path / build_name)
        rebuild()
