"""Lifts by segment."""

import numpy as np
import polars as pl
import pytest
import subgroups
from inference.daily_tables import analyze_totals

import bayeslift as bl


@pytest.fixture(scope="module")
def users():
    rng, user_count = np.random.default_rng(0), 60_000
    is_treated = rng.random(user_count) < 0.5
    device = rng.choice(["desktop", "phone", "tablet"], user_count, p=[0.4, 0.45, 0.15])
    uneven_lifts = np.where(device == "tablet", -0.4, 0.25) * is_treated
    return pl.DataFrame(
        {
            "variant": np.where(is_treated, "B", "A"),
            "device": device,
            "country": rng.choice(["Chile", "Norway"], user_count),
            "bought": rng.random(user_count) < 0.1 * (1 + 0.1 * is_treated),
            "renewed": rng.random(user_count) < 0.2 * (1 + uneven_lifts),
            "profit": rng.normal(5 + 0.2 * is_treated, 10),
        }
    )


def analyze_treatment(table, metric, **options):
    analysis = bl.analyze(table, variant="variant", by="device", metrics=metric, **options)
    return next(iter(analysis.values()))["B"]


def test_segments_shrink_toward_the_overall_lift(users):
    treatment = analyze_treatment(users, "bought")
    segments = treatment.segments
    assert segments.names == ("desktop", "phone", "tablet")
    assert segments.units.sum() == len(users)
    assert np.ptp(segments.lift.median) < np.ptp(segments.raw_lift.median) / 2
    assert segments.lift.median.mean() == pytest.approx(treatment.lift.median, abs=0.005)
    assert (segments.singled_out, segments.harmed, segments.prob_differ < 0.5) == ((), (), True)


def test_harmed_segment_is_named_in_the_verdict(users):
    analysis = bl.analyze(users, variant="variant", by=["country", "device"], metrics="renewed")
    (segment,) = analysis.verdict.harmed_segments
    assert (analysis.verdict.decision, segment.by, segment.name) == ("ship", "device", "tablet")
    rates = (
        users.filter(device="tablet").group_by("variant").agg(pl.mean("renewed")).sort("variant")
    )
    assert segment.change.median == pytest.approx(
        rates["renewed"][1] / rates["renewed"][0] - 1, abs=0.002
    )
    assert f"where device is tablet: {segment.change.median:.1%}" in analysis.verdict.message


def test_only_a_segment_that_truly_differs_is_reported():
    assert subgroups.measure_segment_findings(0, 300, other_lift=0).sum() <= 0.05
    singled_out, other, _, _ = subgroups.measure_segment_findings(1.5, 60)
    assert singled_out >= 0.9
    assert other <= 0.05


def test_small_segments_under_an_unequal_split_are_unbiased():
    table = pl.DataFrame(
        {
            "segment": np.arange(50).repeat(2),
            "variant": ["A", "B"] * 50,
            "visitors": [9_000, 1_000] * 50,
            "conversions": [27, 3] * 50,
        }
    )
    segments = analyze_totals(table, by="segment", split=[9, 1])["conversions"]["B"].segments
    assert segments.lift.median == pytest.approx(0, abs=1e-6)


def test_segment_that_lacks_a_variant_takes_the_common_lift(users):
    is_moved = (pl.col("variant") == "B") & (pl.int_range(pl.len()) < 10)
    table = users.with_columns(device=pl.when(is_moved).then(pl.lit("tv")).otherwise("device"))
    segments = analyze_treatment(table, "profit:mean").segments
    assert np.isnan(segments.raw_lift.median).tolist() == [False, False, False, True]
    assert segments.lift.median[3] == pytest.approx(segments.lift.median[:3].mean(), abs=0.01)


def test_prior_on_the_lift_applies_to_segments(users):
    treatment = analyze_treatment(users.head(8_000), "bought", prior=bl.LiftPrior.within("2%"))
    assert np.ptp([*treatment.segments.lift.median, treatment.lift.median]) < 0.03


def test_cap_does_not_flatten_a_segment(users):
    rng = np.random.default_rng(0)
    is_large = np.arange(len(users)) < 300
    table = users.with_columns(
        device=np.where(is_large, "enterprise", "consumer"),
        minutes=rng.lognormal(np.where(is_large, 9, 2), 0.5),
    )
    segments = analyze_treatment(table, bl.Metric("minutes", "mean", cap="99%")).segments
    low, high = segments.raw_lift.hdi()
    assert segments.uncapped == ("enterprise",)
    assert high[1] - low[1] > 0.15
