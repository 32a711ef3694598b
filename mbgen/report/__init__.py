"""Render a build result as a page."""

from mbgen.report.page import render_page

__all__ = ["render_page"]
