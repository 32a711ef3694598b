"""The templates, firmware and examples that are bundled with mbgen."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2

from mbgen.literals import FILTERS

# The three directories are under mbgen/data in a wheel, and at the top level in a checkout.
_PACKAGE_DIRECTORY = Path(__file__).parent
_DATA_DIRECTORY = (
    _PACKAGE_DIRECTORY / "data"
    if (_PACKAGE_DIRECTORY / "data").is_dir()
    else _PACKAGE_DIRECTORY.parent
)

EXAMPLES = _DATA_DIRECTORY / "examples"
FIRMWARE = _DATA_DIRECTORY / "firmware"
TEMPLATES = _DATA_DIRECTORY / "templates"


@cache
def _get_jinja_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(FILTERS)
    return environment


def render_template(template: str, /, **values: object) -> str:
    """Render `templates/<template>.j2` with the template variables `values`."""
    return _get_jinja_environment().get_template(f"{template}.j2").render(values)


def read_runtime_headers(names: Iterable[str]) -> dict[str, str]:
    """Return the text of the files `names` in `firmware/runtime`, by name."""
    return {name: (FIRMWARE / "runtime" / name).read_text(encoding="utf-8") for name in names}
