"""A problem and its dependencies, in a form that can be stored, relocated and hashed."""

import codecs
import os
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from mbgen.config import Problem
from mbgen.model.equations import load_equations
from mbgen.model.layout import read_layout
from mbgen.model.mujoco.loading import compile_model, list_model_files
from mbgen.task.defaults import fill_defaults


def serialize_problem(problem: Problem) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the keys of `problem` as JSON values, and its files' contents by relative path.

    Every default is included. Equations are stored as a CasADi function, so that loading a snapshot
    executes no user code.
    """
    keys = fill_defaults(problem).model_dump(mode="json", exclude={"model", "equations"})
    files = {}
    if isinstance(problem.model, Path):
        paths = list_model_files(problem.model)
        root = os.path.commonpath([path.parent for path in paths])
        files = {path.relative_to(root).as_posix(): _read_normalized(path) for path in paths}
        keys["model"] = problem.model.relative_to(root).as_posix()
    elif problem.model is not None:
        model = compile_model(problem)
        binary = np.empty(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, binary)
        keys["model"], files["model.mjb"] = "model.mjb", binary.tobytes()
    if problem.equations is not None:
        layout = None if problem.model is None else read_layout(compile_model(problem), problem)
        keys["equations"] = "equations.casadi"
        files["equations.casadi"] = load_equations(problem, layout).serialize().encode()
    return keys, files


def _read_normalized(path: Path) -> bytes:
    """Read `path`. For text formats, remove the byte-order mark and normalize line endings."""
    content = path.read_bytes()
    if path.suffix.lower() in (".xml", ".urdf", ".mjcf"):
        return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return content
