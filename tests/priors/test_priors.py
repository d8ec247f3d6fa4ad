import learned_priors
import numpy as np
import polars as pl
import pytest
from scipy import stats

import bayeslift as bl
from bayeslift.priors import format_prior, parse_prior

DATA = {"A": bl.BinomialData(4_000, 200), "B": bl.BinomialData(4_000, 290)}

# As format 1 wrote it. It must open in every later release.
FORMAT_1 = """{"format": 1, "implies": "", "scales": [0.01, 0.08], "weights": [0.75, 0.25],
"past": [[0.02, 0.01]]}"""


def test_about_and_within_match_stated_ranges():
    """Expected values: SciPy's Beta and inverse Gamma."""
    rate = bl.BetaPrior.about("5%", likely=("4%", "6%"))
    assert stats.beta.mean(rate.alpha, rate.beta) == pytest.approx(0.05)
    assert np.diff(stats.beta.cdf([0.04, 0.06], rate.alpha, rate.beta)) == pytest.approx(0.9)
    orders = bl.GammaPrior.about(60, likely=(40, 90))
    assert stats.invgamma.mean(orders.alpha, scale=orders.beta) == pytest.approx(60)
    assert np.diff(stats.invgamma.cdf([40, 90], orders.alpha, scale=orders.beta)) == pytest.approx(
        0.9
    )
    lift = bl.compare(DATA, prior=bl.LiftPrior.within("10%")).prior_lift("B")
    assert lift.cdf(0.1) == pytest.approx(0.975, abs=1e-4)


def test_describe_states_predictive_lift():
    assert "about 50.0%" in bl.BetaPrior(100, 100).describe()
    assert "-15.2% to +17.9%" in bl.BetaPrior(100, 100).describe()  # exp(1.645 * 0.1003) = 1.179
    assert (
        "average about 0.100" in bl.RevenuePrior(order_value=bl.GammaPrior(9_000, 900)).describe()
    )
    assert "95% within 10.0%" in bl.LiftPrior.within("10%").describe()


def test_compare_priors_reports_disagreement():
    result = bl.compare(DATA)
    assert bl.compare_priors(result, {"flat": None, "weak": bl.BetaPrior(2, 38)}).agree
    compared = bl.compare_priors(result, {"flat": None, "strong": bl.BetaPrior(5_000, 95_000)})
    assert not compared.agree
    assert "depends on the prior" in repr(compared)
    assert compared.to_dict()["priors"]["strong"]["verdict"]["status"] == "undecided"


@pytest.mark.parametrize(
    "data",
    [
        [bl.BinomialData(4_000, successes) for successes in (200, 230, 180)],
        [bl.RevenueData(4_000, 200, total, 2e6) for total in (9_000, 11_000)],
        [bl.MeanData(900, mean, 90) for mean in (9, 10)],
        [bl.CountData(900, total, 9) for total in (2_000, 2_200)],
    ],
)
def test_lift_prior_shrinks_every_kind(data):
    result = bl.compare(dict(zip("ABC", data, strict=False)), prior=bl.LiftPrior.within("10%"))
    b = result["B"]
    assert 0 < b.lift.median < result.raw["B"].lift.median
    assert b.lift.cdf(0) == pytest.approx(1 - b.prob_beats_control, abs=1e-6)
    assert b.difference.cdf(0) == pytest.approx(1 - b.prob_beats_control, abs=1e-6)
    assert b.expected_loss - result["A"].expected_loss == pytest.approx(
        result["A"].mean - b.mean, rel=1e-4
    )
    assert "without prior" in repr(result)


def test_data_overrules_narrow_lift_prior():
    data = {"A": bl.BinomialData(10**6, 50_000), "B": bl.BinomialData(10**6, 100_000)}
    assert bl.compare(data, prior=bl.LiftPrior((0.001,), (1,)))["B"].lift.median == pytest.approx(
        1, abs=1e-3
    )


def test_learn_prior_recovers_true_scale():
    rng = np.random.default_rng(0)
    measured = 0.02 * rng.standard_t(3, 5_000).clip(-20, 20) + rng.normal(0, 0.015, 5_000)
    prior = bl.learn_prior(lifts=measured, standard_errors=0.015)
    assert prior.compute_log_lift_bound(0.95) == pytest.approx(
        0.02 * stats.t.ppf(0.975, 3), rel=0.1
    )


def test_learn_prior_covers_with_five_lifts():
    rng, coverages = np.random.default_rng(0), []
    for _ in range(300):
        measured = 0.02 * rng.standard_t(3, 5).clip(-20, 20) + rng.normal(0, 0.015, 5)
        bound = bl.learn_prior(lifts=measured, standard_errors=0.015).compute_log_lift_bound(0.95)
        coverages.append(2 * stats.t.cdf(bound / 0.02, 3) - 1)
    assert np.mean(coverages) >= 0.93


def test_load_reads_format_1(tmp_path):
    (tmp_path / "old.json").write_text(FORMAT_1)
    prior = bl.LiftPrior.load(tmp_path / "old.json")
    assert prior == bl.LiftPrior((0.01, 0.08), (0.75, 0.25), ((0.02, 0.01),))
    prior.save(tmp_path / "new.json")
    assert bl.LiftPrior.load(tmp_path / "new.json") == prior


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FORMAT_1.replace(": 1,", ": 2,"), "Upgrade"),
        ("[]", "not a prior"),
        (FORMAT_1.replace("0.75", "NaN"), "add up"),
    ],
)
def test_load_rejects_invalid_file(tmp_path, text, message):
    (tmp_path / "prior.json").write_text(text)
    with pytest.raises(bl.InputError, match=message):
        bl.LiftPrior.load(tmp_path / "prior.json")


def test_prior_command_agrees_on_totals_and_lifts(run_command):
    rng = np.random.default_rng(0)
    successes = rng.binomial(200_000, 0.05 * np.exp([0, 0.04] * rng.normal(size=(60, 2))))
    totals = {
        "experiment": np.arange(60).repeat(2),
        "variant": ["A", "B"] * 60,
        "visitors": 200_000,
        "conversions": successes.ravel(),
    }
    pl.DataFrame(totals).write_csv("totals.csv")
    ratio = successes[:, 1] / successes[:, 0]
    lifts = {
        "Lift": [f"{value - 1:.4%}" for value in ratio],
        "SE": ratio * np.sqrt((0.95 / successes).sum(1)),
    }
    pl.DataFrame(lifts).write_csv("lifts.csv")
    assert (
        run_command("prior totals.csv --out a.json").status
        == run_command("prior lifts.csv --out b.json").status
        == 0
    )
    first, second = (bl.LiftPrior.load(name) for name in ("a.json", "b.json"))
    assert first.weights == pytest.approx(second.weights, abs=0.005)
    metric = run_command("compare A=200/4000 B=240/4000 --prior a.json --json").json["metrics"][0]
    assert (
        metric["variants"][1]["lift"]["median"]
        < 0.1
        < metric["raw"]["variants"][1]["lift"]["median"]
    )


def test_learn_prior_names_row_with_null(tmp_path):
    (tmp_path / "history.csv").write_text("lift,se\n1%,1%\n,2%\n3%,1%\n2%,1%\n")
    with pytest.raises(bl.InputError, match="row 2 has an empty"):
        bl.learn_prior(tmp_path / "history.csv")


def test_learned_prior_beats_flat_on_public_data(shared_directory):
    flat, learned, no_lift = learned_priors.measure_asos_errors("last before")
    assert learned < min(flat / 2.5, no_lift)
    flat, learned, no_lift, coverage = learned_priors.measure_upworthy_errors(seed=0)
    assert learned < min(flat / 2.5, no_lift)
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize(
    "text", ["beta:2,38", "gamma:2,6e+16", "rate:5%,4%..6%+orders:60", "lift:7.5%", "prior.json"]
)
def test_format_prior_inverts_parse_prior(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prior.json").write_text(FORMAT_1)
    prior = parse_prior(text)
    restored = parse_prior(format_prior(prior))
    assert (type(restored), restored.describe()) == (type(prior), prior.describe())


def test_format_prior_rejects_prior_without_notation():
    with pytest.raises(bl.InputError, match="no text notation"):
        format_prior(bl.LiftPrior((0.01,), (1.0,)))


def test_learn_prior_agrees_on_batch_and_on_table_without_control():
    successes = np.random.default_rng(0).binomial(50_000, 0.05, (3, 20))
    names = ["blue", "green", "red"]
    batch = bl.compare(
        {name: bl.BinomialData(50_000, row) for name, row in zip(names, successes, strict=True)}
    )
    table = {
        "test": np.tile(np.arange(20), 3),
        "variant": np.repeat(names, 20),
        "visitors": np.full(60, 50_000),
        "conversions": successes.ravel(),
    }
    from_table = bl.learn_prior(pl.DataFrame(table), experiment="test")
    assert sorted(from_table.past_lifts) == sorted(bl.learn_prior(batch).past_lifts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either data, or lifts"),
        ({"lifts": [0.1, 0.2], "standard_errors": 0.1}, "3 or more"),
        ({"lifts": [3, -0.5, 2], "standard_errors": 1.5}, "in percent"),
        ({"lifts": [0.1, -1, 0], "standard_errors": 0.1}, "above -100%"),
        ({"lifts": [0.1, 0.2, 0], "standard_errors": 0}, "above 0"),
    ],
)
def test_learn_prior_rejects_invalid_lifts(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.learn_prior(**options)
