"""The report of many experiments, and the calibration of their shrunk total."""

import pickle

import numpy as np
import polars as pl
import pytest
from programme import SETTINGS, measure_total
from report_scenarios import analyze_programme, simulate_programme

import bayeslift as bl
from bayeslift.planning.programme import estimate_programme_effect


@pytest.fixture(scope="module")
def experiments():
    return analyze_programme(simulate_programme())


def test_each_experiment_is_under_its_decision(experiments):
    titles = {
        "invalid": "Needs attention",
        "ship": "Ship",
        "keep_control": "Stop and keep the control",
        "keep_running": "Keep running",
    }
    expected = {name: titles[analysis.verdict.decision] for name, analysis in experiments.items()}
    sections = experiments.build_document().sections[: len(titles)]
    actual = {row.cells[0]: section.title for section in sections for row in section.blocks[1].rows}
    assert actual == expected
    assert {name: titles[decision] for name, decision in experiments.decisions.items()} == expected
    assert f"{list(expected.values()).count('Ship')} to ship" in repr(experiments)


def test_page_explains_invalid_and_skipped_experiments(experiments):
    page = experiments.to_html()
    assert "which chance cannot explain" in page
    assert "test 39: The only variant" in page


@pytest.mark.parametrize("has_distinct_names", [False, True])
def test_json_equals_that_of_each_experiment_alone(has_distinct_names):
    totals = simulate_programme(16)
    if has_distinct_names:
        name = pl.when(pl.col("variant") == "new").then(pl.format("new {}", "experiment"))
        totals = totals.with_columns(variant=name.otherwise("variant"))
    experiments = analyze_programme(totals)
    for name, record in experiments.to_dict()["experiments"].items():
        expected = experiments[name].to_dict()
        for key in ("checks", "notes"):
            assert record[key] == expected[key]
        for key in ("decision", "message", "more_visitors"):
            assert record["verdict"][key] == expected["verdict"][key]
        actual, alone = (each["metrics"][0]["variants"][1] for each in (record, expected))
        assert actual["name"] == alone["name"]
        assert actual["lift"] == pytest.approx(alone["lift"], abs=1e-6)


def test_experiments_survive_pickling(experiments):
    assert pickle.loads(pickle.dumps(experiments)).to_html() == experiments.to_html()


def test_measured_total_sums_the_shipped_lifts(experiments):
    lifts = experiments.to_frame().filter("chosen", decision="ship")["lift"]
    effect = experiments.total_effect
    assert effect.shipped_count == len(lifts)
    assert effect.measured_total_lift == pytest.approx(lifts.sum(), rel=1e-3)
    assert 0 < effect.total_lift.median < effect.measured_total_lift


def test_too_few_experiments_have_no_total():
    assert analyze_programme(simulate_programme(6)).total_effect is None


@pytest.mark.parametrize("experiment_count", [50, 200])
@pytest.mark.parametrize("setting", SETTINGS)
def test_shrunk_total_is_within_15_percent(setting, experiment_count):
    """Expected value: the sum of the simulated true lifts of the shipped variants."""
    measurement = measure_total(
        setting, experiment_count, 30_000, run_count=8_000 // experiment_count
    )
    assert measurement.measured_ratio > 1.15
    assert np.abs(measurement.shrunk_ratio - 1) < 0.15
    assert measurement.coverage > 0.85


def test_one_huge_lift_is_not_shrunk():
    """Expected value: the doubled rate, whose standard error is about 1%."""
    conversions = np.random.default_rng(0).binomial(10**6, 0.02, (2, 30))
    conversions[1, 0] = 2 * conversions[0, 0]
    result = bl.compare(
        {name: bl.BinomialData(10**6, conversions[i]) for i, name in enumerate("AB")}
    )
    effect = estimate_programme_effect([result.evaluation])
    assert effect.shipped_count == 1
    assert effect.total_lift.median == pytest.approx(1, abs=0.02)
