"""Real experiments, each from one command. Expected values: the notes kept with those files."""

import shlex

import polars as pl
import pytest

import bayeslift as bl


@pytest.fixture
def analyze_public(run_command, shared_directory):
    """Return the JSON result of a command line in which `@` is the directory of public data."""

    def analyze_public(command_line):
        prefix = f"{shared_directory}/data/"
        arguments = [argument.replace("@", prefix) for argument in shlex.split(command_line)]
        return run_command("analyze", *arguments, "--json").json

    return analyze_public


def get_outcome(record):
    return record["verdict"]["status"], record["verdict"]["variant"]


def compute_totals(record, metric_index=0):
    variants = record["metrics"][metric_index]["variants"]
    return [
        (variant["units"], round(variant["units"] * variant["observed"])) for variant in variants
    ]


def list_checks(record, status):
    return [check["name"] for check in record["checks"] if check["status"] == status]


def test_cookie_cats_control_wins(analyze_public):
    record = analyze_public(
        "@cookie_cats.csv --variant version --control gate_30 --metric retention_7 "
        "--metric retention_1"
    )
    assert compute_totals(record) == [(44_700, 8_502), (45_489, 8_279)]
    assert compute_totals(record, 1) == [(44_700, 20_034), (45_489, 20_119)]
    assert get_outcome(record) == ("winner", "gate_30")


def test_hillstrom_three_variants(analyze_public):
    record = analyze_public(
        "@hillstrom.csv --variant segment --control 'No E-Mail' --metric spend --metric conversion"
    )
    assert compute_totals(record, 1) == [(21_306, 122), (21_307, 267), (21_387, 189)]
    observed = [variant["observed"] for variant in record["metrics"][0]["variants"]]
    assert observed == pytest.approx([0.652789, 1.422617, 1.077202], abs=1e-6)
    assert get_outcome(record) == ("winner", "Mens E-Mail")


def test_udacity_sheet_per_variant(analyze_public):
    record = analyze_public("@udacity.xlsx --metric Enrollments --per Clicks --time Date")
    assert compute_totals(record) == [(17_293, 3_785), (17_260, 3_423)]
    difference = record["metrics"][0]["variants"][1]["difference"]
    assert difference["median"] == pytest.approx(-0.0206, abs=1e-4)


@pytest.mark.parametrize("time_option", ["", "--time Date"])
def test_campaigns_are_overdispersed(analyze_public, time_option):
    record = analyze_public(
        "@campaign_control.csv @campaign_test.csv --metric '# of Purchase' "
        f"--per '# of Website Clicks' {time_option}"
    )
    assert compute_totals(record) == [(154_303, 15_161), (180_970, 15_637)]
    assert get_outcome(record) == ("undecided", None)
    assert "days disagree" in list_checks(record, "warn")


def test_users_in_both_variants_are_invalid(analyze_public):
    record = analyze_public(
        "@revenue_titled.xlsx --variant VARIANT_NAME --unit USER_ID --metric REVENUE"
    )
    assert get_outcome(record) == ("invalid", None)
    assert list_checks(record, "fail") == ["users in several variants"]
    assert "1,541 users" in str(record["checks"])


def test_shop_outlier_does_not_win(analyze_public):
    record = analyze_public(
        "@shop_visitors.csv --events @shop_orders.csv --variant group --visitors visitors "
        "--unit visitorId --time date --metric revenue"
    )
    assert compute_totals(record) == [(18_736, 3_364_656), (18_916, 5_068_972)]
    assert get_outcome(record) == ("undecided", None)
    assert "outsized users" in list_checks(record, "warn")


def test_adsmart_first_day_is_invalid(analyze_public):
    record = analyze_public("@adsmart.csv --variant experiment --metric yes --time date")
    assert compute_totals(record) == [(4_071, 264), (4_006, 308)]
    assert get_outcome(record) == ("invalid", None)
    assert "1,545 in control and 470 in exposed" in str(record["checks"])


def test_upworthy_in_one_call(shared_directory):
    table = pl.read_csv(shared_directory / "data/upworthy.csv")
    experiments = bl.analyze_each(
        table,
        experiment="clickability_test_id",
        variant="package",
        control=False,
        visitors="impressions",
        metrics="clicks",
    )
    frame = experiments.to_frame()
    assert (len(experiments), len(frame)) == (4_873, len(table))
    assert frame["units"].sum() == table["impressions"].sum()
    assert frame["prob_best"].sum() == pytest.approx(4_873)


def test_asos_in_one_call(shared_directory):
    table = pl.read_csv(
        shared_directory / "data/asos.csv", schema_overrides={"experiment_id": pl.String}
    ).with_columns(test=pl.concat_str("experiment_id", "variant_id", "metric_id", separator="/"))
    experiments = bl.analyze_each(
        table,
        experiment="test",
        visitors="count",
        time="time_since_start",
        cumulative=True,
        control="c",
        metrics=bl.Metric("mean", variance="variance"),
    )
    assert len({name.partition("/")[0] for name in experiments}) == 78
    last_row = table.filter(test="036afc/2/1").sort("time_since_start").row(-1, named=True)
    actual = experiments.to_frame().filter(experiment="036afc/2/1", variant="t").row(0, named=True)
    expected = (last_row["count_t"], last_row["mean_t"] / last_row["mean_c"] - 1)
    assert (actual["units"], actual["lift"]) == pytest.approx(expected, rel=1e-3)
