"""Public files as their publishers saved them. Expected values: the README of their directory."""

from datetime import date

import polars as pl
import pytest
from table_helpers import aggregate_table, follow_choices, load_table

import bayeslift as bl


@pytest.fixture
def directory(shared_directory):
    return shared_directory / "data"


def list_final(aggregates, field, index=0):
    return getattr(aggregates.metrics[index].moments, field)[-1].tolist()


def test_cookie_cats(directory):
    metrics = ["retention_1", "retention_7", "sum_gamerounds"]
    loaded = load_table(
        directory / "cookie_cats.csv", metrics, variant="version", control="gate_30"
    )
    aggregates = loaded.aggregates[None]
    assert aggregates.assigned_count.tolist() == [[44_700, 45_489]]
    assert [list_final(aggregates, "total", i) for i in (0, 1)] == [
        [20_034, 20_119],
        [8_502, 8_279],
    ]
    assert [metric.kind for metric in loaded.spec.metrics] == ["conversion", "conversion", "mean"]
    assert (aggregates.metrics[2].max_magnitude.max(), aggregates.notes) == (49_854, ())


def test_hillstrom(directory):
    aggregates = aggregate_table(
        directory / "hillstrom.csv", "spend", variant="segment", control="No E-Mail"
    )
    assert list_final(aggregates, "unit_count") == [21_306, 21_307, 21_387]
    assert list_final(aggregates, "mean") == pytest.approx([0.652789, 1.422617, 1.077202], abs=1e-6)


def test_adsmart(directory):
    results = follow_choices(
        directory / "adsmart.csv", "yes", "changes with 'date'", variant="experiment"
    )
    aggregates = results["time=date"].aggregates[None]
    assert aggregates.assigned_count[[0, -1]].tolist() == [[1_545, 470], [4_071, 4_006]]
    assert list_final(aggregates, "total") == [264, 308]


@pytest.mark.parametrize("time", [None, "Date"])
def test_udacity(directory, time):
    metric = bl.Metric("Enrollments", per="Clicks")
    aggregates = aggregate_table(directory / "udacity.xlsx", metric, variant=None, time=time)
    assert aggregates.variants == ("Control", "Experiment")
    assert list_final(aggregates, "unit_count") == [17_293, 17_260]
    assert list_final(aggregates, "total") == [3_785, 3_423]
    assert aggregates.assigned_count is None
    assert "28 rows with no 'Enrollments'" in aggregates.notes[-1]


def test_campaigns(directory):
    paths = [directory / "campaign_control.csv", directory / "campaign_test.csv"]
    metric = bl.Metric("# of Purchase", per="# of Website Clicks")
    aggregates = aggregate_table(paths, metric, variant=None, time="Date")
    assert aggregates.times[:2] == (date(2019, 8, 1), date(2019, 8, 2))
    assert list_final(aggregates, "unit_count") == [154_303, 180_970]
    assert list_final(aggregates, "total") == [15_161, 15_637]


def test_titled_workbook(directory):
    path = directory / "revenue_titled.xlsx"
    results = follow_choices(path, "REVENUE", "'USER_ID' repeat", variant="VARIANT_NAME")
    aggregates = results["unit=USER_ID"].aggregates[None]
    assert aggregates.multiple_exposure_count == 1_541
    assert aggregates.assigned_count.sum() == 6_324 - 1_541


@pytest.mark.parametrize("time", [None, "date"])
@pytest.mark.parametrize(
    ("options", "buyer_counts", "totals", "excluded_count"),
    [
        ({"independent_rows": True}, [557, 640], [4_084_803, 5_907_760], 0),
        ({"unit": "visitorId"}, [503 - 58, 586 - 58], [3_364_656, 5_068_972], 58),
    ],
)
def test_shop(directory, time, options, buyer_counts, totals, excluded_count):
    options = options | {"variant": "group", "visitors": "visitors", "time": time}
    aggregates = aggregate_table(
        directory / "shop_visitors.csv", "revenue", events=directory / "shop_orders.csv", **options
    )
    assert list_final(aggregates, "unit_count") == [18_736, 18_916]
    assert list_final(aggregates, "nonzero_count") == buyer_counts
    assert list_final(aggregates, "total") == totals
    assert aggregates.multiple_exposure_count == excluded_count


def test_shop_orders_of_one_buyer_are_noticed(directory):
    options = {"variant": "group", "visitors": "visitors", "events": directory / "shop_orders.csv"}
    results = follow_choices(
        directory / "shop_visitors.csv", "revenue", "'visitorId' repeat", **options
    )
    assert results["unit=visitorId"].aggregates[None].multiple_exposure_count == 58


def test_insurance_clusters(directory):
    options = {"variant": "default", "control": "0"}
    results = follow_choices(
        directory / "insurance_clusters.csv", "takeup_survey", "'address'", **options
    )
    aggregates = results["cluster=address"].aggregates[None]
    assert (aggregates.assigned_count.tolist(), list_final(aggregates, "total")) == (
        [[85, 81]],
        [300, 354],
    )


def test_homepage_log(directory):
    options = {"variant": "group", "unit": "id", "time": "timestamp"}
    aggregates = aggregate_table(directory / "homepage_log.csv", "action=click", **options)
    assert (list_final(aggregates, "total"), list_final(aggregates, "unit_count")) == (
        [932, 928],
        [3_332, 2_996],
    )


def test_globox(directory):
    options = {
        "variant": "group",
        "unit": "uid",
        "time": "join_dt",
        "events": directory / "globox_activity.csv",
    }
    aggregates = aggregate_table(
        directory / "globox_groups.csv", ["spent:conversion", "spent"], **options
    )
    assert list_final(aggregates, "total") == [955, 1_139]
    assert list_final(aggregates, "mean", 1) == pytest.approx([3.3745, 3.3909], abs=1e-4)


def test_upworthy(directory):
    options = {
        "experiment": "clickability_test_id",
        "variant": "package",
        "visitors": "impressions",
    }
    experiments = load_table(
        directory / "upworthy.csv", "clicks", control=False, **options
    ).aggregates
    sizes = {len(aggregates.variants) for aggregates in experiments.values()}
    assert (len(experiments), min(sizes), max(sizes)) == (4_873, 2, 14)


@pytest.mark.parametrize(("metric_id", "kind"), [("1", "conversion"), ("4", None)])
def test_asos_ends_on_the_last_running_total(directory, metric_id, kind):
    rows = pl.read_csv(directory / "asos.csv", infer_schema=False).filter(metric_id=metric_id)
    rows = rows.with_columns(test=pl.col("experiment_id") + "/" + pl.col("variant_id"))
    options = {
        "experiment": "test",
        "time": "time_since_start",
        "visitors": "count",
        "cumulative": True,
    }
    loaded = load_table(rows, bl.Metric("mean", kind, variance="variance"), variant=None, **options)
    names = [*loaded.aggregates, *loaded.skipped]
    assert len({name.split("/")[0] for name in names}) == 78

    last = rows.filter(test="036afc/2").row(-1, named=True)
    moments = loaded.aggregates["036afc/2"].metrics[0].moments
    count, mean, variance = (float(last[f"{name}_t"]) for name in ("count", "mean", "variance"))
    assert (moments.unit_count[-1, 1], moments.mean[-1, 1]) == pytest.approx((count, mean))
    assert kind or moments.sum_squared_deviations[-1, 1] == pytest.approx((count - 1) * variance)
