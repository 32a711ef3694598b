"""mbgen builds a controller when installed outside the checkout, with existing dependencies."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, require_programs
from tiny import write_tiny_problem

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run_command(*command, cwd, **variables):
    env = os.environ | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(directory):
    """Build the wheel from the sdist, so that a file missing from either fails the test."""
    run_command(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT, cwd=directory
    )
    return next(directory.glob("*.whl"))


def create_git_repository(directory):
    """Commit the working tree's files to a new repository, and return its pip URL."""
    for name in ("mbgen", "templates", "firmware", "examples"):
        shutil.copytree(ROOT / name, directory / "repo" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory / "repo")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), (*author, "commit", "-m", "Everything")):
        run_command("git", *arguments, cwd=directory / "repo")
    return f"git+{(directory / 'repo').as_uri()}"


@pytest.mark.parametrize(
    "create_package",
    [build_wheel, pytest.param(create_git_repository, marks=require_programs("git"))],
)
def test_installed_package_builds_controller(tmp_path, create_package):
    site = tmp_path / "site"
    run_command(
        *PIP,
        "install",
        *OFFLINE,
        "--no-compile",
        "--target",
        site,
        create_package(tmp_path),
        cwd=tmp_path,
    )
    run_options = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    script = "from mbgen.resources import EXAMPLES; print(next(EXAMPLES.glob('pendulum.toml')))"
    assert run_command(sys.executable, "-c", script, **run_options).startswith(str(site))
    result = run_command(
        site / "bin" / "mbgen", "build", write_tiny_problem(tmp_path), "--json", **run_options
    )
    assert json.loads(result)["passed"]
    assert (tmp_path / "build" / "tiny" / "c" / "tiny.c").is_file()
