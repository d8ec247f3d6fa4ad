"""The page in a real browser and in print, and results in a real notebook."""

import shutil
import subprocess
from importlib.util import find_spec

import polars as pl
import pytest
from report_scenarios import (
    HOSTILE_NAMES,
    SCENARIOS,
    analyze_programme,
    analyze_users,
    get_scenario,
    simulate_programme,
    simulate_users,
)

OFFLINE_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
VIEWPORTS = {"phone": {"width": 375, "height": 740}, "desktop": {"width": 1280, "height": 720}}
A4_VIEWPORT = {"width": 688, "height": 1017}  # inside the margins
COUNT_COLLISIONS = """() =>
  [...document.querySelectorAll('.ticks, .lines, .legend')].flatMap(parent => {
    const boxes = [...parent.querySelectorAll('text, .key')].map(e => e.getBoundingClientRect());
    return boxes.filter((a, i) => boxes.slice(0, i).some(
        b => a.left < b.right && b.left < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom));
}).length"""


@pytest.fixture(scope="module")
def browser_page(require_dependency):
    chromium = require_dependency(find_spec("playwright") and shutil.which("chromium"), "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=OFFLINE_ARGUMENTS
        ).new_page()


@pytest.fixture
def open_report(browser_page, tmp_path):
    def open_report(result):
        path = tmp_path / "report.html"
        result.to_html(path)
        browser_page.emulate_media(media="null", color_scheme="light", forced_colors="none")
        browser_page.goto(path.as_uri())
        assert browser_page.evaluate("performance.getEntriesByType('resource').length") == 0
        return browser_page

    return open_report


def assert_layout_fits(page, viewport):
    page.set_viewport_size(viewport)
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert page.evaluate(COUNT_COLLISIONS) == 0


@pytest.mark.parametrize("name", SCENARIOS)
def test_first_screen_has_the_decision(open_report, name):
    analysis = get_scenario(name)
    page, verdict = open_report(analysis), analysis.verdict
    for viewport in VIEWPORTS.values():
        assert_layout_fits(page, viewport)
        box = page.locator("header").bounding_box()
        assert box["y"] + box["height"] < viewport["height"]
    text = page.locator("header").inner_text()
    assert text.lower().startswith(verdict.decision.replace("_", " "))
    expected = ["Stop the test?", "higher is better", analysis.interpretation]
    if verdict.decision == "invalid":
        expected.append("chance cannot explain")
    else:
        expected += [f"+{state.tolerance}" for state in verdict.guardrails]
        expected += [f"{segment.change.median:.1%}" for segment in verdict.harmed_segments]
    if verdict.decision == "ship":
        expected.append("Lift to expect")
    assert [part for part in expected if part not in text] == []
    page.emulate_media(media="print")
    assert_layout_fits(page, A4_VIEWPORT)


def test_names_stay_text(open_report):
    page = open_report(get_scenario("hostile_names"))
    assert page.locator("script").count() == 0
    assert set(page.locator("table").first.locator("bdi").all_inner_texts()) == set(HOSTILE_NAMES)


def test_programme_fits_each_screen(open_report):
    page = open_report(analyze_programme(simulate_programme()))
    for viewport in VIEWPORTS.values():
        assert_layout_fits(page, viewport)
    assert "Total lift to expect" in page.locator("header").inner_text()


def test_dark_mode_and_forced_colours(open_report):
    page = open_report(get_scenario("blocked"))

    def measure_brightness(selector, css_property):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{css_property}")
        return sum(map(float, colour[colour.index("(") + 1 : -1].split(",")[:3])) / 765

    for forced_colors in ("none", "active"):
        page.emulate_media(color_scheme="dark", forced_colors=forced_colors)
        assert measure_brightness("article", "backgroundColor") < 0.15
        assert measure_brightness(".lede", "color") > 0.8
        assert measure_brightness(".ticks text", "fill") > 0.6


def test_print_strands_no_heading_and_names_omissions(open_report, require_dependency):
    pdftotext = require_dependency(shutil.which("pdftotext"), "pdftotext")
    users = simulate_users().with_columns(
        region=pl.format("region {}", pl.int_range(pl.len()) % 51)
    )
    page = open_report(analyze_users(users, by="region"))
    titles = page.locator("h2, h3, figcaption").all_inner_texts()
    headings = {" ".join(title.split()) for title in titles}
    output = subprocess.run(
        [pdftotext, "-layout", "-", "-"],
        input=page.pdf(format="A4"),
        capture_output=True,
        check=True,
    )
    sheets = [sheet for sheet in output.stdout.decode().split("\f") if sheet.strip()]
    assert len(sheets) > 3
    for sheet in sheets:
        assert " ".join(sheet.strip().splitlines()[-1].split()) not in headings
        # A table that continues on another sheet repeats its header and the axis of its bars.
        assert "region 1" not in sheet or "95% interval" in sheet
    assert "Omitted in print: Daily figures of converted" in "".join(sheets)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_notebook_shows_tables_and_plots(require_dependency):
    require_dependency(find_spec("nbclient"), "Jupyter")
    import nbclient
    import nbformat

    cells = [
        "import bayeslift as bl\n"
        "result = bl.compare({'A': bl.BinomialData(900, 90), "
        "'<b>$x$': bl.BinomialData(900, 150)})\n"
        "result",
        "%matplotlib inline\nbl.plots.lift(result);",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    (summary,), (plot,) = (cell.outputs for cell in nbclient.execute(notebook, timeout=120).cells)
    assert "Ship &lt;b&gt;$x$" in summary.data["text/html"]
    assert "<table" in summary.data["text/html"]
    assert summary.data["text/plain"].startswith("SHIP")
    assert "image/png" in plot.data
