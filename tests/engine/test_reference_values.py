"""Expected values: an independently computed reference file, and published ones."""

import json

import numpy as np
import pytest
from scipy import special

import bayeslift as bl


def compare_beta_posteriors(*shapes):
    return bl.compare({i: bl.BinomialData(a + b - 2, a - 1) for i, (a, b) in enumerate(shapes)})


def compare_reference_case(case):
    if "prior" in case:
        data = map(bl.BinomialData, case["trials"], case["successes"])
        return bl.compare(dict(enumerate(data)), prior=bl.BetaPrior(*case["prior"]))
    data = map(bl.RevenueData, case["visitors"], case["purchased"], case["total_revenue"])
    prior = bl.RevenuePrior(bl.BetaPrior(*case["beta_prior"]), bl.GammaPrior(*case["gamma_prior"]))
    return bl.compare(dict(enumerate(data)), prior=prior, order_cv=1)


@pytest.mark.parametrize("kind", ["conversion", "revenue"])
def test_engine_matches_reference_file(shared_directory, kind):
    for case in json.loads((shared_directory / "reference-values.json").read_text())[kind]:
        variants = list(compare_reference_case(case).values())
        for i, variant in enumerate(variants):
            sd = np.diff(variant.interval(0.68))[0] / 2
            assert variant.prob_best == pytest.approx(case["prob_best"][i], abs=1e-7)
            assert variant.expected_loss == pytest.approx(case["expected_loss"][i], abs=1e-6 * sd)
            if "mean" in case:
                assert variant.mean == pytest.approx(case["mean"][i], rel=1e-9)
            elif i:
                assert variant.prob_beats_control == pytest.approx(
                    case["prob_beats_control"][i], abs=1e-7
                )
        for name in ("lift", "lift_over_rest"):
            if expected := case.get(f"last_{name}"):
                actual, tolerance = getattr(variants[-1], name), 1e-4 * np.diff(expected["hdi"])[0]
                assert actual.median == pytest.approx(expected["median"], abs=tolerance)
                assert actual.interval() == pytest.approx(expected["interval"], abs=tolerance)
                assert actual.hdi() == pytest.approx(expected["hdi"], abs=tolerance)


def test_two_betas_match_cprior():
    a, b = compare_beta_posteriors((40, 60), (70, 90)).values()
    assert b.prob_beats_control == pytest.approx(0.7262717462, abs=1e-9)
    assert (a.expected_loss, b.expected_loss) == pytest.approx(
        (0.0481119843, 0.0106119843), abs=1e-9
    )
    assert b.lift.interval(0.9) == pytest.approx((-0.1424559672, 0.4175275191), abs=1e-7)


def test_three_betas_match_cprior():
    second = compare_beta_posteriors((40, 600), (70, 900), (100, 1400))["1"]
    assert second.prob_best == pytest.approx(0.5996839676, abs=1e-9)
    assert second.expected_loss == pytest.approx(0.003024131054, abs=1e-10)


def test_two_gammas_match_cprior():
    """Its Gammas of shapes 25 and 30 are the inverse order values here."""
    result = bl.compare(
        {"A": bl.RevenueData(99, 24, 9_999), "B": bl.RevenueData(99, 29, 9_999)},
        prior=bl.GammaPrior(1, 1),
        order_cv=1,
    )
    assert result.order_value["A"].prob_best == pytest.approx(0.7516912823, abs=1e-9)


@pytest.mark.parametrize(("first", "second"), [((3, 9), (7, 4)), ((501, 9_500), (560, 9_440))])
def test_prob_best_matches_evan_millers_sum(first, second):
    (a, b), (c, d) = first, second
    i = np.arange(c)
    terms = (
        special.betaln(a + i, b + d)
        - np.log(d + i)
        - special.betaln(1 + i, d)
        - special.betaln(a, b)
    )
    assert compare_beta_posteriors(first, second)["1"].prob_best == pytest.approx(
        np.exp(terms).sum(), abs=1e-9
    )
