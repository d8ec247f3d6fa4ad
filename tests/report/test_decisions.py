"""No output contradicts `verdict.decision`, and each one leads with it."""

import csv
import html
import io
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_scenarios import SCENARIOS, analyze_users, get_scenario, simulate_users

import bayeslift as bl
from bayeslift import report
from bayeslift.report.document import ReportTable

BADGES = {
    "ship": "ship",
    "keep_control": "keep control",
    "keep_running": "keep running",
    "invalid": "invalid",
}


def extract_text(markup):
    markup = re.sub(r"<style>.*?</style>|<title>.*?</title>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def render_outputs(analysis):
    """Return each textual output as one line without markup."""
    return {
        "summary": " ".join(repr(analysis).split()),
        "history": " ".join(report.render_text(analysis.build_document()).split()),
        "markdown": " ".join(re.sub(r"[\\*#|]", "", analysis.to_markdown()).split()),
        "notebook": extract_text(analysis._repr_html_()),
        "page": extract_text(analysis.to_html()),
    }


def list_tables(analysis):
    blocks = (block for section in analysis.build_document().sections for block in section.blocks)
    return [block for block in blocks if isinstance(block, ReportTable)]


def assert_outputs_agree(analysis):
    verdict = analysis.verdict
    decision, shipped = verdict.decision, {verdict.leader} if verdict.decision == "ship" else set()
    for name, text in render_outputs(analysis).items():
        first_screen = text[: len(verdict.headline) + 20] if name == "markdown" else text[:20]
        assert BADGES[decision] in first_screen.lower(), name
        for variant in set(analysis.variants) - shipped:
            assert not re.search(rf"Ship {variant}\b|{variant} \[?ship\b", text), name
        assert all(f"Ship {variant}" in text for variant in shipped) or verdict.reason == "safe"
        stop = {"keep_running": "Not yet", "invalid": "Fix it first"}.get(decision, "Yes")
        assert f"Stop the test? {stop}" in text, name
        if decision == "invalid" or verdict.blocked:
            assert not re.search("Would have|Then ahead|that day", text), name
        if decision == "invalid":
            assert not re.search("Chance|Expected loss|Lift to expect", text), name
    first_table = list_tables(analysis)[0]
    for row in first_table.rows:
        if row.cells[0] in verdict.blocked and decision != "invalid":
            assert row.badge.label == "blocked"
            assert not any(row.cells[5:])
    rows = list(csv.DictReader(io.StringIO(analysis.to_csv())))
    chosen = {row["variant"] for row in rows if row["chosen"] == "true"}
    assert chosen == ({analysis.control} if decision == "keep_control" else shipped)
    assert (
        {row["decision"] for row in rows}
        == {analysis.to_dict()["verdict"]["decision"]}
        == {decision}
    )


@pytest.mark.parametrize("name", [name for name in SCENARIOS if not name.endswith("names")])
def test_outputs_agree_with_each_decision(name):
    assert_outputs_agree(get_scenario(name))


@settings(max_examples=40)
@given(
    effects=st.lists(
        st.tuples(st.sampled_from([-0.6, -0.15, 0, 0.03, 0.3]), st.sampled_from([0, 0.05, 0.6])),
        min_size=1,
        max_size=2,
    ),
    days=st.sampled_from([1, 3, 9]),
    has_broken_split=st.sampled_from([False, False, False, True]),
    options=st.sampled_from(
        [
            {},
            {"max_loss": "1%"},
            {"non_inferiority": "10%"},
            {"min_lift": "10%"},
            {"planned_visitors": 60_000},
            {"rule": "hdi"},
            {"rule": "loss:0.25%"},
            {"prior": "lift:10%"},
        ]
    ),
    seed=st.integers(0, 99),
)
def test_outputs_agree_with_any_decision(effects, days, has_broken_split, options, seed):
    lifts, error_lifts = zip(*effects, strict=True)
    rng, variant_count = np.random.default_rng(seed), len(lifts) + 1
    visitors = np.tile([5_000 + 1_000 * has_broken_split, *[5_000] * len(lifts)], days)
    totals = pl.DataFrame(
        {
            "day": np.repeat(np.arange(1, days + 1), variant_count),
            "variant": ["control", "Beta", "Gamma"][:variant_count] * days,
            "visitors": visitors,
            "converted": rng.binomial(visitors, np.tile(0.1 * (1 + np.array([0, *lifts])), days)),
            "errors": rng.binomial(
                visitors, np.tile(0.2 * (1 + np.array([0, *error_lifts])), days)
            ),
        }
    )
    metrics = ["converted", bl.Metric("errors", guardrail="10%", lower_is_better=True)]
    columns = {"variant": "variant", "visitors": "visitors", "time": "day"}
    assert_outputs_agree(bl.analyze(totals, metrics=metrics, **columns, **options))


def test_expected_loss_excludes_blocked_variants():
    """Expected value: the same pair of variants, compared without the blocked one."""
    analysis = analyze_users(simulate_users((0.4, 0.02), (0.4, 0)))
    result, table = analysis["converted"], list_tables(analysis)[0]
    pair = {name: result[name] for name in ("control", "one page")}
    totals = {n: bl.BinomialData(v.units, round(v.units * v.observed)) for n, v in pair.items()}
    expected = bl.compare(totals)[analysis.verdict.leader].relative_loss
    cell = next(row for row in table.rows if row.cells[0] == analysis.verdict.leader).cells[-1]
    assert float(cell.rstrip("%")) == pytest.approx(100 * expected, rel=0.05)
    assert f"expected loss of {cell}" in analysis.verdict.message


def test_pending_guardrail_beyond_tolerance_is_at_risk():
    assert (
        "the tolerance is +10%, so it is at risk"
        in render_outputs(get_scenario("too_early"))["page"]
    )


def test_segments_are_sorted_and_marked():
    table = next(t for t in list_tables(get_scenario("harmed_segment")) if t.headers[0] == "device")
    centers = [row.bar.center for row in table.rows]
    assert centers == sorted(centers)
    assert [(row.cells[0], row.badge.label) for row in table.rows if row.badge] == [
        ("tablet", "harmed")
    ]


def test_prior_comparison_is_in_every_output():
    for text in render_outputs(get_scenario("undecided")).values():
        assert "The decision is the same under each of these priors." in text


def test_reversed_order_is_explained():
    result = bl.compare({"A": bl.RevenueData(112, 31, 153.45), "B": bl.RevenueData(102, 24, 142.8)})
    assert result["B"].observed > result["A"].observed
    assert result["B"].lift.median < 0
    assert all("opposite sign" in text for text in render_outputs(result).values())
    assert "opposite sign" not in repr(get_scenario("ship"))


def test_cap_is_explained():
    analysis = get_scenario("ship")
    result, text = analysis["revenue"], render_outputs(analysis)["page"]
    before, after = (each["new checkout"].lift.median for each in (result.uncapped, result))
    assert f"revenue counts only up to {result.cap:.0f} (percentile 99" in text
    assert f"applies to {result.capped} of them" in text
    assert f"from {before:+.1%} to {after:+.1%}" in text


def test_funnel_names_the_diverging_step():
    """Expected value: the simulation changes only the rate of the step "cart"."""
    analysis = get_scenario("funnel")
    funnel = analysis.to_dict()["funnel"]
    assert funnel["diverges_at"] == {"new": "cart"}
    view, cart, _ = funnel["steps"]
    assert cart["step_rate"]["new"] == pytest.approx(cart["share"]["new"] / view["share"]["new"])
    assert "new first differs from control at the step cart" in repr(analysis)


def test_interpretation_is_in_every_output():
    analysis = get_scenario("ship")
    assert analysis.to_dict()["interpretation"] == analysis.interpretation != ""
    assert all(analysis.interpretation in text for text in render_outputs(analysis).values())
