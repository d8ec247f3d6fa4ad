"""Kinds, ratios, covariates, caps, clusters and segments. Expected values: NumPy on the rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from table_helpers import aggregate_table, get_moments, load_table

import bayeslift as bl
from bayeslift.aggregates.clusters import compute_cluster_moments


def make_visits(row_count=600):
    rng = np.random.default_rng(1)
    who = rng.integers(0, 150, row_count)
    before = np.where(rng.random(150) < 0.2, np.nan, 1e9 + rng.normal(size=150))
    return pd.DataFrame(
        {
            "who": who,
            "arm": np.where(who % 2, "B", "A"),
            "day": rng.integers(1, 6, row_count),
            "device": np.array(["phone", "desk", ""])[who % 3],
            "profit": rng.choice([0, 0, 1, np.nan], row_count) * rng.normal(5, 20, row_count),
            "bought": rng.random(row_count) < 0.2,
            "views": rng.choice([1, 2, 7, np.nan], row_count),
            "before": before[who],
            "member": who % 5 == 0,
        }
    )


VISITS = make_visits()


def reduce_to_units(rows, unit):
    rows = rows.dropna(subset=["profit", "views"])
    reducers = {"profit": "sum", "views": "sum", "before": "max", "member": "max"}
    return rows.groupby("who").agg(reducers) if unit else rows


def assert_aggregates_match(aggregates, index, values, covariates):
    moments, nonzero = aggregates.moments, values[values != 0]
    actual = [
        moments.unit_count,
        moments.nonzero_count,
        moments.total,
        moments.sum_squared_deviations,
    ]
    expected = [len(values), len(nonzero), values.sum(), nonzero.var() * len(nonzero)]
    assert_allclose([each[index] for each in actual], expected, rtol=1e-9)
    columns = np.array([values, *covariates], dtype=float)
    products = np.cov(columns - columns[:, :1], ddof=0) * len(values)
    actual = aggregates.covariates
    assert_allclose(actual.means[index], columns[1:].mean(axis=1), rtol=1e-11)
    assert_allclose(actual.metric_cross_products[index], products[0, 1:], rtol=1e-9, atol=1e-9)
    assert_allclose(actual.covariate_cross_products[index], products[1:, 1:], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("unit", [None, "who"])
def test_capped_ratio_with_covariates_by_day_and_segment(unit):
    metric = bl.Metric("profit", "ratio", per="views", cap="90%", covariates=["before", "member"])
    whole = aggregate_table(
        VISITS, metric, unit=unit, time="day", by="device", independent_rows=True
    )
    magnitudes = reduce_to_units(VISITS, unit).profit.abs()
    cap = np.quantile(magnitudes[magnitudes > 0], 0.9, method="inverted_cdf")
    assert list(whole.segmentations["device"]) == ["(blank)", "desk", "phone"]
    parts = [(whole, day - 1, VISITS[VISITS.day <= day]) for day in range(1, 6)]
    for name, segment in whole.segmentations["device"].items():
        parts.append((segment, 0, VISITS[VISITS.device == name.replace("(blank)", "")]))

    for part, day, rows in parts:
        (actual,) = part.metrics
        assert (actual.moments.is_signed, actual.cap.amount) == (True, pytest.approx(cap))
        assert actual.covariates.names == ("views", "before", "before (missing)", "member")
        for variant, arm in enumerate("AB"):
            units = reduce_to_units(rows[rows.arm == arm], unit)
            others = [units.before.fillna(VISITS.before.min()), units.before.isna(), units.member]
            values = units.profit.to_numpy()
            assert_aggregates_match(
                actual.cap.uncapped, (day, variant), values, [units.views, *others]
            )
            scale = cap / np.maximum(abs(values), cap)
            assert_aggregates_match(
                actual, (day, variant), values * scale, [units.views * scale, *others]
            )
            assert actual.cap.capped_count[day, variant] == (abs(values) > cap + 1e-9).sum()


def test_cap_keeps_a_constant_ratio():
    orders = np.random.default_rng(0).poisson([0.5, 1.5] * 500)
    rows = pl.DataFrame({"arm": ["A", "B"] * 500, "orders": orders, "revenue": 20 * orders})
    analysis = bl.analyze(
        rows, variant="arm", metrics=bl.Metric("revenue", per="orders", cap="90%")
    )
    assert [each.observed for each in analysis["revenue per orders"].values()] == pytest.approx(
        [20, 20]
    )


def test_covariate_of_a_user_conversion():
    (actual,) = aggregate_table(
        VISITS, bl.Metric("bought", covariates="member"), unit="who"
    ).metrics
    users = VISITS[VISITS.arm == "A"].groupby("who")[["bought", "member"]].max()
    expected = np.cov(users.bought, users.member, ddof=0)[0, 1] * len(users)
    assert actual.covariates.metric_cross_products[-1, 0, 0] == pytest.approx(expected)


def test_rate_per_row():
    (actual,) = aggregate_table(VISITS, bl.Metric("bought", per="row"), unit="who").metrics
    rates = actual.moments.mean / actual.covariates.means[..., 0]
    assert_allclose(rates[-1], VISITS.groupby("arm").bought.mean())


def test_design_effect_equals_the_ratio_of_statsmodels_variances():
    rows = VISITS.drop_duplicates(["who", "day"]).assign(bought=lambda r: r.bought | r.member)
    (actual,) = aggregate_table(rows, "bought", unit="who", time="day").metrics
    variances = np.zeros(2)
    for _, arm in rows.groupby("arm"):
        model = sm.OLS(arm.bought.astype(float), np.ones(len(arm)))
        clustered = model.fit(
            cov_type="cluster", cov_kwds={"groups": arm.who, "use_correction": False}
        )
        variances += (
            np.array([clustered.bse.iloc[0], model.fit(cov_type="HC0").bse.iloc[0]]) ** 2
            * len(arm) ** 2
        )
    assert actual.design_effect == pytest.approx(variances[0] / variances[1], rel=1e-5)


@pytest.mark.parametrize("unit", [None, "who"])
def test_cluster_variance_on_each_day(unit):
    """Expected: the estimator, applied to pandas' sums of each store as known on each day."""
    rows = VISITS.assign(store=VISITS.who % 12, x=VISITS.views.fillna(0))
    aggregates = aggregate_table(rows, "x:count", unit=unit, cluster="store", time="day")
    for day in range(1, 6):
        known = rows[(rows.day <= day) & (rows.arm == "B")]
        units = known.groupby("who").agg({"x": "sum", "store": "max"}) if unit else known
        stores = units.groupby("store").x.agg(["size", "sum"]).astype(float)
        _, _, expected = compute_cluster_moments(
            stores["size"].to_numpy(), stores[["sum"]].to_numpy()
        )
        actual = aggregates.metrics[0].clusters.mean_covariance[day - 1, 1, 0, 0]
        assert actual == pytest.approx(expected.item())
        assert aggregates.assigned_count[day - 1, 1] == len(stores)


def test_cluster_in_several_variants_is_excluded():
    rows = {"arm": [*"AABBAB"], "store": [1, 2, 3, 4, 5, 5], "x": [1, 0, 1, 0, 1, 1]}
    aggregates = aggregate_table(rows, cluster="store")
    assert aggregates.metrics[0].moments.unit_count.tolist() == [[2, 2]]
    assert aggregates.notes == ("1 cluster in several variants left out.",)


def test_events_take_covariates_and_segments_from_exposures():
    exposures = {"who": [1, 2, 3, 4], "arm": [*"AABB"], "pre": [1, 3, 5, 9], "os": [*"xyxy"]}
    events = pl.DataFrame({"who": [1, 1, 4], "x": [10, 30, 5]})
    metric = bl.Metric("x", per="row", cap=20, covariates="pre")
    aggregates = aggregate_table(exposures, metric, unit="who", events=events, by="os")
    (actual,) = aggregates.metrics
    assert (actual.moments.total.tolist(), actual.cap.capped_count.tolist()) == (
        [[20, 5]],
        [[1, 0]],
    )
    assert actual.covariates.means.tolist() == [[[0.5, 2], [0.5, 7]]]
    assert aggregates.segmentations["os"]["y"].metrics[0].moments.total.tolist() == [[0, 5]]


def test_orders_beside_visitors_with_cap_and_segments():
    visitors = {"arm": [*"AABB"], "os": [*"xyxy"], "n": [10, 20, 30, 40]}
    orders = pl.DataFrame({"arm": [*"AAB"], "os": [*"XXY"], "x": [5, 900, 7]})
    aggregates = aggregate_table(
        visitors, bl.Metric("x", cap="50%"), visitors="n", events=orders, by="os"
    )
    (actual,) = aggregates.segmentations["os"]["x"].metrics
    assert (actual.cap.amount, actual.moments.unit_count.tolist()) == (7, [[10, 30]])
    assert actual.moments.total.tolist() == [[12, 0]]
    assert actual.cap.uncapped.moments.total.tolist() == [[905, 0]]


def test_nulls_that_are_zero_keep_their_covariates():
    rows = {"arm": [*"AABB"], "x": [5, None, None, 7], "pre": [1, 2, 3, 4]}
    (actual,) = aggregate_table(rows, bl.Metric("x", "revenue", covariates="pre")).metrics
    assert actual.covariates.metric_cross_products.tolist() == [[[-2.5], [3.5]]]


@pytest.mark.parametrize(
    ("values", "kind", "is_signed"),
    [
        ([0, 1, 1, 1], "conversion", False),
        ([0, 0, 2, 3], "revenue", False),
        ([0, 1, 2, 3], "mean", False),
        ([0, 0, 0, -1], "mean", True),
    ],
)
def test_kind_follows_from_values(values, kind, is_signed):
    loaded = load_table({"arm": [*"ABAB"], "x": values})
    moments = loaded.aggregates[None].metrics[0].moments
    assert (loaded.spec.metrics[0].kind, moments.is_signed) == (kind, is_signed)
    assert moments.nonzero_count.sum() == np.count_nonzero(values)


def test_refund_is_noted_and_keeps_the_largest_magnitude():
    aggregates = aggregate_table({"arm": [*"ABABAB"], "x": [0, 0, 0, -90, 4, 0]})
    assert "refund" in aggregates.notes[-1]
    assert aggregates.metrics[0].max_magnitude.tolist() == [[4, 90]]


def test_full_refund_leaves_zero():
    rows = {"who": [1, 1, 1, 2], "arm": [*"AAAB"], "spend": [0.3, -0.1, -0.2, 4]}
    moments = get_moments(rows, "spend", unit="who")
    assert (moments.is_signed, moments.nonzero_count.tolist()) == (False, [[0, 1]])


def test_totals_with_squares():
    rows = {"arm": [*"AB"], "n": [3, 3], "x": [-3, 6], "sq": [17, 14]}  # -4, 0, 1 and 1, 2, 3
    moments = get_moments(rows, bl.Metric("x", "mean", squares="sq"), visitors="n")
    assert (moments.is_signed, moments.sum_squared_deviations.tolist()) == (True, [[14, 2]])
    counts = get_moments(rows | {"x": [5, 6]}, bl.Metric("x", "count", squares="sq"), visitors="n")
    assert not counts.is_signed


@pytest.mark.parametrize(
    ("columns", "stated", "expected"),
    [
        ({"Tag": ["1 May", "1 May", "2 May", "2 May"]}, None, "conversion"),
        ({"date": ["09:01", "09:02", "09:03", "09:04"]}, None, "ratio"),
        ({"user_id": [1, 2, 3, 4]}, None, "ratio"),
        ({}, None, "ratio"),
        ({}, "conversion", "conversion"),
    ],
)
def test_rows_are_totals_only_if_shown_or_stated(columns, stated, expected):
    rows = {"arm": [*"ABAB"], "x": [10, 20, 30, 40], "n": [500, 600, 700, 800], **columns}
    loaded = load_table(rows, bl.Metric("x", stated, per="n"))
    assert loaded.spec.metrics[0].kind == expected
    assert ("of totals" in loaded.aggregates[None].interpretation) == (expected == "conversion")


def test_user_keeps_the_first_segment():
    rows = {"who": [1, 1, 2], "arm": [*"AAB"], "day": [2, 1, 1], "os": [*"xyx"], "x": [1, 0, 1]}
    aggregates = aggregate_table(rows, unit="who", time="day", by="os")
    counts = {name: s.assigned_count.tolist() for name, s in aggregates.segmentations["os"].items()}
    assert counts == {"x": [[0, 1]], "y": [[1, 0]]}
    assert aggregates.notes == ("1 user had several 'os', and got the earliest.",)


def test_each_column_of_by_is_its_own_segmentation():
    aggregates = aggregate_table(VISITS, "bought", unit="who", by=["device", "member"])
    users = VISITS[VISITS.arm == "A"].groupby("who")[["member", "bought"]].max()
    segments = aggregates.segmentations["member"]
    actual = [segments[name].metrics[0].moments.total[0, 0] for name in ("False", "True")]
    assert actual == users.groupby("member").bought.sum().tolist()
    assert len(aggregates.segmentations["device"]) == 3


def test_running_totals_carry_within_segments():
    rows = {"arm": [*"AAAB"], "os": [*"xyxx"], "day": [1, 1, 2, 1], "n": [5, 7, 9, 4], "x": [1] * 4}
    aggregates = aggregate_table(rows, visitors="n", by="os", time="day", cumulative=True)
    assert aggregates.assigned_count.tolist() == [[12, 4], [16, 4]]
    assert aggregates.segmentations["os"]["x"].assigned_count.tolist() == [[9, 4]]


ROWS = {"arm": [*"ABAB"], "x": [0, 1.5, 2, 3], "minus": [1, -1, 2, 3], "n": [0, 5, 0, 5]}


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("minus:revenue", {}, "cannot be negative"),
        ("minus:count", {}, "cannot be negative"),
        ("x:count", {}, "a fraction in 1 row"),
        ("x:ratio", {}, "per="),
        (bl.Metric("x", per="minus"), {}, "denominator cannot be negative"),
        (bl.Metric("x", per="n"), {}, "sums to 0 in variant 'A'"),
        (bl.Metric("x", "conversion", per="n"), {"unit": "minus"}, "kind='ratio'"),
        (bl.Metric("x", cap="99%"), {"experiment": "n"}, "must be an amount"),
        (bl.Metric("x", cap=5), {"visitors": "n"}, "these rows are totals"),
        (bl.Metric("x", covariates="minus"), {"visitors": "n"}, "these rows are totals"),
        ("x:p95", {"visitors": "n"}, "these rows are totals"),
        (bl.Metric("x", covariates="X"), {}, "from before the test"),
        (bl.Metric("x", covariates="arm"), {}, "not a number"),
        (bl.Metric("x", agg="first"), {"unit": "minus"}, "time="),
        ("x", {"by": "arm"}, "got the variant"),
    ],
)
def test_invalid_metric_is_explained(metric, options, message):
    with pytest.raises(bl.InputError, match=message):
        load_table(ROWS, metric, **options)
