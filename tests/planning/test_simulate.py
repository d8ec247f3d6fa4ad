import polars as pl
import pytest

import bayeslift as bl

LOG_OPTIONS = {"variant": "variant", "unit": "user", "time": "time", "exposure": "event=exposed"}


@pytest.mark.parametrize("shape", ["rows", "daily", "totals"])
def test_table_has_stated_truth(shape):
    options = {"baseline": "10%", "lift": "20%", "daily": 50_000, "split": [3, 1], "shape": shape}
    options |= {"order_value": 50, "order_cv": 1, "order_lift": "-10%"}
    table = bl.simulate(**options)
    assert table.equals(bl.simulate(**options))
    assert not table.equals(bl.simulate(**options, seed=1))
    visitors = pl.len() if shape == "rows" else pl.col("visitors").sum()
    buyers = pl.col("converted" if shape == "rows" else "conversions").sum()
    actual = (
        table.group_by("variant")
        .agg(count=visitors, rate=buyers / visitors, order=pl.col("revenue").sum() / buyers)
        .sort("variant")
    )
    assert actual["count"].to_list() == pytest.approx([525_000, 175_000], rel=0.01)
    assert actual["rate"].to_list() == pytest.approx([0.1, 0.12], rel=0.02)
    assert actual["order"].to_list() == pytest.approx([50, 45], rel=0.02)


def test_seed_gives_same_table_as_first_release():
    """Expected values: the output that the manual of release 0.2.0 shows."""
    table = bl.simulate(baseline="5%", lift="10%", daily=2_000, days=2, shape="daily")
    assert table["visitors"].to_list() == [1_028, 972, 1_002, 998]
    assert table["conversions"].to_list() == [61, 58, 37, 57]


def test_event_log_analyses_as_rows_of_same_seed():
    options = {"baseline": "10%", "lift": "30%", "daily": 4_000, "days": 7, "order_value": 60}
    users, log = bl.simulate(**options), bl.simulate(**options, shape="events")
    expected = users.group_by("variant").agg(pl.col("converted", "revenue").mean()).sort("variant")
    assert log["time"].is_sorted()
    assert log.filter(pl.col("variant").is_not_null())["event"].unique().to_list() == ["exposed"]

    analysis = bl.analyze(log, **LOG_OPTIONS, funnel="event=view,cart,purchase", metrics="revenue")
    purchase, view, cart, revenue = (
        [variant.observed for variant in result.values()] for result in analysis.values()
    )
    assert purchase == pytest.approx(expected["converted"].to_list())
    assert revenue == pytest.approx(expected["revenue"].to_list())
    assert view == pytest.approx([0.13**0.25] * 2, abs=0.013)
    assert cart == pytest.approx([0.13**0.6] * 2, abs=0.012)


def test_event_log_supports_lookback():
    log = bl.simulate(baseline="10%", daily=1_000, shape="events")
    metric = bl.Metric("event=visit:count", lookback="14d")
    result = next(iter(bl.analyze(log, **LOG_OPTIONS, metrics=metric).values()))
    assert result.metric.variance_reduction > 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "wide"}, "must be one of"),
        ({"daily": 10**8}, "at most"),
        ({"daily": 2 * 10**6, "shape": "events"}, "at most"),
        ({"order_lift": "-100%"}, "above -100%"),
        ({"max_loss": "1%"}, "no option 'max_loss'"),
    ],
)
def test_simulate_rejects_invalid_options(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.simulate(**{"baseline": "5%", "daily": 100} | options)
