"""Rendering of the C templates in `templates/`."""

from pathlib import Path

import jinja2

from mbgen.literals import FILTERS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(FILTERS)


def render_template(template: str, /, **values: object) -> str:
    """Render `templates/<template>.j2` with the variables `values`."""
    return _TEMPLATES.get_template(f"{template}.j2").render(values)
