"""The names that the manual of release 0.1.0 showed are a stable interface."""

import inspect
from operator import attrgetter
from typing import get_type_hints

import pytest
import typer
from pydantic import TypeAdapter
from support import ROOT

import mbgen
from mbgen.cli import app

PYTHON_NAMES = """
    Policy Problem boards.Target.of boards.load_board build check cluster.connect collect compare
    compress_memory emit_c export flash init judge load_memory load_plant load_problem measure
    memory.collect_on_failure open_output replay_log solve.iterate_values validate_output
"""
LEADING_PARAMETERS = {
    "build": "problem out work",
    "cluster.connect": "address",
    "measure": "sources plant target",
    "replay_log": "folder log_file fit",
    "solve.iterate_values": "plant nodes",
}
COMMAND_OPTIONS = {
    "boards": "",
    "build": "--out --jobs --cluster",
    "check": "",
    "compare": "--runs --figures --set --jobs --cluster",
    "export": "--format --out --force",
    "flash": "--board --port --standalone --drive --dry-run --force",
    "init": "--drive",
    "replay": "--fit --plot --jobs",
    "validate": "--board --port --emulate --runs --set --seed --jobs --cluster",
}
FIELDS_FILE = ROOT / "tests" / "public_fields.txt"


def iterate_field_paths(schema, definitions, prefix):
    """Yield the dotted path of each field of a JSON schema. A list or a mapping adds no level."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for name, field in schema.get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from iterate_field_paths(field, definitions, f"{prefix}.{name}")
    for child in (*schema.get("anyOf", []), *map(schema.get, ("items", "additionalProperties"))):
        if isinstance(child, dict):
            yield from iterate_field_paths(child, definitions, prefix)


@pytest.mark.parametrize("name", PYTHON_NAMES.split())
def test_python_name_is_exported(name):
    """A submodule that is not in `__all__` resolves only after something else has imported it."""
    assert name.partition(".")[0] in mbgen.__all__
    assert callable(attrgetter(name)(mbgen))


@pytest.mark.parametrize("name", LEADING_PARAMETERS)
def test_function_keeps_its_parameters(name):
    expected = LEADING_PARAMETERS[name].split()
    assert list(inspect.signature(attrgetter(name)(mbgen)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("name", COMMAND_OPTIONS)
def test_command_keeps_its_options(name):
    parameters = typer.main.get_command(app).commands[name].params
    options = {option for parameter in parameters for option in parameter.opts}
    assert options >= {"--json", *COMMAND_OPTIONS[name].split()}


def test_problem_keys_and_json_fields_remain():
    """A line has a dotted path and its fields. A path starts with `Problem`, or a function's name
    for its result, which `--json` prints.
    """
    rows = [line.split() for line in FIELDS_FILE.read_text(encoding="utf-8").splitlines()]
    expected = {f"{path}.{field}" for path, *fields in rows for field in fields}
    actual = set()
    for name in {path.partition(".")[0] for path in expected}:
        value = getattr(mbgen, name)
        root_type = value if inspect.isclass(value) else get_type_hints(value)["return"]
        schema = TypeAdapter(root_type).json_schema()
        actual.update(iterate_field_paths(schema, schema.get("$defs"), name))
    assert not expected - actual
