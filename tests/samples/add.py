"""Store the output of a new format version: `python tests/samples/add.py v2`."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tiny import write_tiny_problem

from mbgen import build, load_problem

with tempfile.TemporaryDirectory() as directory:
    output_directory = Path(directory, "out")
    build(load_problem(write_tiny_problem(Path(directory))), output_directory)
    ignored = shutil.ignore_patterns(".mbgen", "report.html")
    shutil.copytree(output_directory, Path(__file__).with_name(sys.argv[1]), ignore=ignored)
