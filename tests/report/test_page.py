import base64
import html
import os
import re
import subprocess
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
from build_results import (
    SPECIAL_CHARACTER_NAME,
    create_lqr_result,
    create_short_qube_result,
    create_tuned_result,
)
from support import require_programs

from mbgen.report import render_page

HANGING_START_OVERRIDES = ("states.angle.start=[0, 0]", "states.angle_vel.start=[0, 0]")
CASES = {
    "passed": lambda: create_tuned_result("pendulum"),
    "rig": create_short_qube_result,
    "infeasible": lambda: create_lqr_result(
        "pendulum", *HANGING_START_OVERRIDES, "inputs.torque.limit=[-0.05, 0.05]"
    ),
    "twelve states": lambda: create_lqr_result("quadrotor"),
    "equations": lambda: create_lqr_result("equations", SPECIAL_CHARACTER_NAME),
}
SECTIONS = "motion times records starts worst sizes rounding goal margins code problem"


@cache
def render_case(case):
    return render_page(CASES[case]())


def parse_tags(text):
    start_tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: start_tags.append((tag, dict(attributes)))
    parser.feed(text)
    return start_tags


def extract_text(text):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def parse_plots(text):
    sources = [attributes["src"] for tag, attributes in parse_tags(text) if tag == "img"]
    return [ElementTree.fromstring(base64.b64decode(item.partition(",")[2])) for item in sources]


@pytest.mark.parametrize("case", CASES)
def test_page_is_complete_small_and_self_contained(case):
    text = render_case(case)
    assert len(text.encode()) < 3e6
    assert [item["id"] for tag, item in parse_tags(text) if tag == "section"] == SECTIONS.split()
    urls = [item[key] for _, item in parse_tags(text) for key in ("src", "href") if key in item]
    assert all(item.startswith(("data:", "#")) for item in urls)
    assert "url(" not in text
    assert len(parse_plots(text)) == 6
    assert not re.search(r"\b(nan|inf|None)\b", extract_text(text))

    layout, plot_text = CASES[case]().spec.plant.layout, "".join(parse_plots(text)[0].itertext())
    assert all(name in plot_text for name in (*layout.states, *layout.inputs))


def test_header_shows_verdict_and_metrics():
    summary = CASES["passed"]().summary
    header = extract_text(re.search("<header>.*</header>", render_case("passed"), re.DOTALL)[0])
    assert header.startswith("pendulum passed")
    for metric in ("200 of 200 runs", f"{summary.verdict.score.mean_cost:.5g}", "282 B", "205"):
        assert metric in header
    assert all(
        f"{label} {text}" in extract_text(render_case("passed"))
        for label, text in summary.format_margin_rows()
    )


def test_optimality_gap_is_shown_only_for_small_plants():
    gap = re.search(r"([-+][\d.]+)% against value iteration", extract_text(render_case("passed")))
    assert 0 < float(gap[1]) < 10
    assert "value iteration" not in extract_text(render_case("rig"))


def test_failed_build_shows_reason_and_warning():
    text = extract_text(render_case("infeasible"))
    assert f"pendulum failed {CASES['infeasible']().summary.verdict.faults[0]}" in text
    assert "Never reached the goal" in text
    assert "Do not drive a motor" in text
    assert "Do not drive a motor" not in render_case("passed")


def test_failed_analysis_gives_summary_page():
    text = render_page(replace(CASES["passed"](), analysis=ValueError("no baseline")))
    assert "ValueError: no baseline" in text
    assert "100% of 200 runs" in text


def test_names_are_escaped():
    text = render_case("equations")
    assert [tag for tag, _ in parse_tags(text)].count("script") == 1
    assert SPECIAL_CHARACTER_NAME in extract_text(text)
    assert "SciPy" in text
    assert "MuJoCo" not in text


def test_page_is_independent_of_rc_params():
    expected = render_case("passed")
    with matplotlib.rc_context({"axes.grid": True, "savefig.facecolor": "red"}):
        is_identical = render_page(CASES["passed"]()) == expected
    assert is_identical  # pytest would take minutes to show the difference


@require_programs("chromium")
def test_browser_loads_plots_and_slider_seeks_animation(tmp_path):
    probe = """<script>onload = () => setTimeout(() => {
      const bob = document.querySelector(".clips path:last-child");
      const heights = [0.05, 0.99].map(fraction => {
        slider.value = fraction;
        slider.oninput();
        return bob.getBBox().y;
      });
      const loadedCount = [...document.images].filter(image => image.naturalWidth).length;
      document.title = [loadedCount, button.textContent, heights[0] > heights[1]].join();
    }, 200)</script>"""
    (tmp_path / "page.html").write_text(render_case("passed") + probe, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --virtual-time-budget=1000"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    process = subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, timeout=120
    )
    assert re.search(b"<title>(.*?)</title>", process.stdout)[1] == b"6,Play,true"
