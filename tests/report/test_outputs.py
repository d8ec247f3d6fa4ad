"""Text, Markdown, JSON and frames. A user's names must stay text in each."""

import csv
import html
import io
import json
import pickle
import re
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from report_scenarios import HOSTILE_NAMES, SCENARIOS, analyze_users, get_scenario, simulate_users

import bayeslift as bl
from bayeslift import report
from bayeslift.formatting import format_change, format_percent
from bayeslift.report.charts.colours import PALETTE
from bayeslift.report.document import ReportTable


def count_cells(line):
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line)


def iterate_numbers(value):
    if isinstance(value, dict | list):
        for element in value.values() if isinstance(value, dict) else value:
            yield from iterate_numbers(element)
    elif isinstance(value, int | float):
        yield value


@pytest.mark.parametrize("name", SCENARIOS)
def test_text_fits_80_columns(name):
    text = report.render_text(get_scenario(name).build_document())
    assert max(map(count_cells, text.splitlines())) <= 80


def test_text_shows_names_as_typed():
    assert all(name in repr(get_scenario("hostile_names")) for name in HOSTILE_NAMES[:-2])


def test_text_escapes_control_characters():
    text = repr(bl.compare({"A": bl.BinomialData(99, 1), "\x1b[2J\nB": bl.BinomialData(99, 60)}))
    assert "\x1b" not in text
    assert r"\x1b[2J\nB" in text


def test_colour_changes_no_text():
    document = get_scenario("blocked").build_document()
    coloured = report.render_text(document, colour=True)
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == report.render_text(document) != coloured


def test_demo_is_short_unless_history_is_requested(run_command):
    summary, history = run_command("demo").stdout, run_command("demo --history").stdout
    assert len(summary.splitlines()) <= 30
    for title in ("Day by day", "Classic rules"):
        assert title in history
        assert title not in summary


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (1.5e-13, "0%"),
        (6e4, ">100,000%"),
        (np.inf, ">100,000%"),
        (-0.123, "-12.3%"),
        (2e-7, "+0.000020%"),
    ],
)
def test_changes_have_no_exponent(change, expected):
    assert format_change(change, is_relative=True) == expected


def test_markdown_shows_names_as_typed():
    """Expected values: what markdown-it, a CommonMark parser, reads back."""
    tokens = MarkdownIt().enable("table").parse(get_scenario("hostile_names").to_markdown())
    inlines = [token.children for token in tokens if token.children]
    types = {child.type for children in inlines for child in children}
    assert types <= {"text", "strong_open", "strong_close"}
    assert set(HOSTILE_NAMES) <= {
        child.content.strip() for children in inlines for child in children
    }


def test_csv_cells_are_never_formulas():
    names = ["A", "=1+1", "+1", "-x", "@SUM(1)", " =2", "\tx", 'a,"b"']
    text = bl.compare(dict.fromkeys(names, bl.BinomialData(9, 1))).to_csv()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["variant"] for row in rows] == [
        "A",
        *(f"'{name}" for name in names[1:-1]),
        names[-1],
    ]
    assert float(rows[1]["lift_low"]) < 0


def test_csv_has_segments():
    analysis = get_scenario("harmed_segment")
    segments = analysis["converted"]["new checkout"].segments
    rows = pl.read_csv(io.StringIO(analysis.to_csv())).filter(metric="converted", by="device")
    assert rows["lift"].to_list() == pytest.approx(segments.lift.median)
    assert rows.filter("harmed")["segment"].to_list() == ["tablet"]


@pytest.mark.parametrize("library", ["polars", "pandas", "pyarrow"])
def test_frame_has_a_row_for_each_metric_and_variant(library):
    analysis = get_scenario("harmed_segment")
    frame = analysis.to_frame(library)
    assert type(frame).__module__.startswith(library)
    expected = [variant.prob_best for result in analysis.values() for variant in result.values()]
    assert np.asarray(frame["prob_best"]).tolist() == expected


def test_batch_converts_but_has_no_page():
    result = bl.compare({"A": bl.BinomialData(900, 90), "B": bl.BinomialData(900, [80, 190])})
    assert result.to_dict()["verdict"]["variant"] == [None, "B"]
    rows = result.to_frame().select("member", "variant", "chosen").rows()
    assert rows == [(0, "A", False), (0, "B", False), (1, "A", False), (1, "B", True)]
    assert "shape (2,)" in repr(result)
    assert result._repr_html_() is None
    with pytest.raises(bl.InputError, match="is a batch"):
        result.to_html()


def test_unknown_name_is_a_key_error_with_choices():
    analysis = get_scenario("ship")
    assert "spend" not in analysis
    with pytest.raises(KeyError, match="The choices are 'control', 'new checkout'"):
        analysis["revenue"]["D"]


@pytest.mark.parametrize("name", ["ship", "harmed_segment", "one_blocked", "undecided", "funnel"])
def test_each_figure_on_the_page_is_in_the_json(name):
    analysis = get_scenario(name)
    numbers = np.array(
        list(iterate_numbers(json.loads(json.dumps(analysis.to_dict(), allow_nan=False))))
    )
    document = analysis.build_document()
    texts = [fact.value for fact in (*document.summary.facts, *document.summary.findings)]
    for block in (block for section in document.sections for block in section.blocks):
        if isinstance(block, ReportTable):
            texts += [cell for row in block.rows for cell in row.cells[block.text_column_count :]]
    words = {word for text in texts for word in text.split()}
    matches = [
        match for word in words if (match := re.fullmatch(r"([+-]?[\d,]+(?:\.(\d+))?)(%?)", word))
    ]
    assert len(matches) > 100
    for match in matches:
        value, scale = float(match[1].replace(",", "")), 100 if match[3] else 1
        half_step = 0.5001 * 10 ** -len(match[2] or "")
        assert value == 0 or np.abs(scale * numbers - value).min() <= half_step, match[0]


def test_json_has_guardrails_and_annual_impact():
    analysis = get_scenario("ship")
    record, variant = analysis.to_dict(), analysis["converted"]["new checkout"]
    (guardrail,) = record["verdict"]["guardrails"]
    assert [guardrail[key] for key in ("name", "variant", "state")] == [
        "errors",
        "new checkout",
        "cleared",
    ]
    control, treatment = record["metrics"][0]["variants"]
    assert control["annual_impact"] is None
    assert treatment["annual_impact"] == variant.annual_impact._asdict()
    expected = 2_000_000 * control["mean"] * record["verdict"]["expected_lift"]
    assert variant.annual_impact.median == pytest.approx(expected)
    weeks = [week["lift"] for week in record["metrics"][0]["weeks"]]
    assert weeks == [week.lift for week in variant.weekly_lifts] != []


def test_messages_use_the_front_ends_spelling(run_command):
    assert "`split=" in repr(get_scenario("invalid"))
    output = run_command("compare A=90/900 B=90/1400 --recommend-split --json").json
    assert "--split" in output["verdict"]["message"]
    assert output["recommended_split"] is None


@pytest.mark.parametrize("name", ["ship", "undecided", "funnel"])
def test_results_survive_pickling(name):
    analysis = SCENARIOS[name][2]()
    lazy_copy = pickle.loads(pickle.dumps(analysis))
    expected = analysis.to_html(), analysis.to_dict()
    for copy in (lazy_copy, pickle.loads(pickle.dumps(analysis))):
        assert (copy.to_html(), copy.to_dict()) == expected


def test_threads_render_identically():
    shared = SCENARIOS["harmed_segment"][2]()
    with ThreadPoolExecutor(6) as executor:
        pages = set(executor.map(lambda analysis: analysis.to_html(), [shared] * 6))
    assert pages == {get_scenario("harmed_segment").to_html()}


def test_page_imports_no_plotting_library():
    program = (
        "import sys, bayeslift as bl\n"
        "result = bl.compare({'A': bl.BinomialData(90, 9), 'B': bl.BinomialData(90, 19)})\n"
        "repr(result); assert not {'jinja2', 'polars'} & set(sys.modules)\n"
        "result.to_html(); assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_body_suits_a_strict_security_policy():
    body = report.render_html_body(get_scenario("hostile_names").build_document())
    assert not re.search(r"<(script|style|img|link)|\s(style|src|href)=", body)


def test_stylesheet_has_the_plots_palette():
    colours = re.findall(r"\.colour-\d+ \{ color: light-dark\((#\w+)", report.get_stylesheet())
    assert tuple(colours) == PALETTE


def test_text_alternatives_state_figures():
    analysis = get_scenario("ship")
    descriptions = re.findall(r'role="img" aria-label="([^"]*)"', analysis.to_html())
    assert f"{analysis['converted']['new checkout'].lift.median:+.1%}" in descriptions[0]
    assert all(re.search(r"new checkout: [+<>-]?\d", html.unescape(text)) for text in descriptions)


def test_page_is_small_and_states_assumptions(run_command):
    users = bl.simulate(baseline="5%", daily=2_000, days=60, order_value=50)
    users.with_columns(revenue=pl.when(pl.col("user") > 3).then("revenue")).write_csv(
        "my users.csv"
    )
    command = (
        "analyze 'my users.csv' --variant variant --metric revenue --time date --report out.html"
    )
    assert run_command(command).status == 0
    page = Path("out.html").read_text().replace("&#39;", "'")
    assert len(page.encode()) < 200_000
    for part in ("bayeslift analyze 'my users.csv'", "3 rows", "Beta(1, 1)", "daily looks"):
        assert part in page


def test_failed_write_keeps_the_previous_page(run_command, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    Path("out.html").write_text("yesterday")
    monkeypatch.setattr(Path, "replace", raise_disk_full)
    assert "No space left" in run_command("compare A=1/10 B=2/10 --report out.html").stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("out.html", "yesterday")
    ]


@pytest.mark.parametrize(
    "totals",
    [
        {"A": bl.BinomialData(0, 0), "B": bl.BinomialData(0, 0)},
        {"A": bl.BinomialData(9, 0), "B": bl.BinomialData(9, 9)},
        {"A": bl.BinomialData(10**12, 0), "B": bl.BinomialData(10**12, 10**11)},
        {"A": bl.RevenueData(900, 0, 0), "B": bl.RevenueData(900, 40, 4e9)},
        {"A": bl.MeanData(90, -1e-9, 1e-9), "B": bl.MeanData(90, 0, 1e-9)},
    ],
)
def test_extreme_results_render(totals):
    result = bl.compare(totals)
    assert not re.search(r"\b(nan|inf)\b|e[+-]\d+%", repr(result) + result.to_html())


def test_faded_variant_is_marked_in_the_table():
    assert "[faded]" in str(get_scenario("faded"))


def test_interval_over_a_control_without_buyers_agrees_with_the_decision():
    """Expected value: B's revenue of 6 for each visitor, against none in the control."""
    totals = {"A": bl.RevenueData(10_000, 0, 0), "B": bl.RevenueData(10_000, 1_500, 60_000)}
    result = bl.compare(totals, annual_visitors=1_000_000)
    record = result.to_dict()["metrics"][0]["variants"][1]
    assert result.verdict.decision == "ship"
    assert result["B"].lift.hdi().low < 0 < record["lift"]["low"]
    assert str(result).count(f"{record['lift']['low']:+,.0%}") == 2  # the headline and the table
    impact = record["annual_impact"]
    assert 4_500_000 < impact["low"] < 6_000_000 < impact["high"] < 7_500_000


@pytest.mark.parametrize(
    ("value", "expected"), [(-0.0009996, "-0.10%"), (0.09996, "10.0%"), (0.9996, "100%")]
)
def test_rounding_up_adds_no_digit(value, expected):
    assert format_percent(value, 3 if value > 0 else 2) == expected


def test_faded_gain_is_not_ranked_as_best():
    table = get_scenario("faded").build_document().sections[0].blocks[0]
    assert table.rows[1].badge.label == "faded"
    assert ">99.9%" not in table.rows[1].cells


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("too_early", "On converted alone, choosing new checkout"),
        ("futile", "may be slightly better, but not by the 10%"),
    ],
)
def test_favourable_figures_are_qualified(name, expected):
    assert expected in get_scenario(name).verdict.message


def test_terminal_lists_segments_of_many_variants_only_with_a_finding():
    names = [f"v{index}" for index in range(15)]
    users = simulate_users([0] * 13 + [0.5], names=names, days=10, daily=20_000)
    is_lost = (pl.col("variant") == "v3") & (pl.col("device") == "iOS")
    users = users.with_columns(converted=pl.col("converted") * ~is_lost)
    analysis = analyze_users(users, None, control="v0", by="device")
    assert re.findall(r"By device, (\w+)", str(analysis)) == ["v3", "v14"]
    assert "in 12 further tables" in str(analysis)
    assert len(re.findall(r"By device, (\w+)", analysis.to_html())) == 14
