"""Valid text gives the value that it states, and any other text a result or one clear error."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeslift as bl
from bayeslift.cli.commands import COMMANDS
from bayeslift.spec.job import ANALYSIS_DECLARATIONS

fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
fuzz_thoroughly = settings(fuzz, max_examples=2 * settings().max_examples)

NUMBERS = [
    *("0", "1", "2", "-1", "0.5", "60", "1000", "1,000", "5%", "99%", "100%"),
    *("1e12", "1e308", "1e-300", "nan", "inf", ""),
]
TOKENS = [
    *NUMBERS,
    *'=/:,+ %{}<"',
    *("..", "A", "B", "pp", "abs", "d", "2026-03-03", "varying", "hdi", "loss:", "z-test"),
    *("rate:", "orders:", "lift:", "beta:", "gamma:", ".json"),
    *("revenue", "date", "user", ":mean", ":p95"),
]
numbers = st.sampled_from(NUMBERS)
token_strings = st.lists(st.sampled_from(TOKENS), max_size=5).map("".join)


def fill_templates(*templates):
    return st.builds(str.format, st.sampled_from(templates), numbers, numbers, numbers, numbers)


totals = fill_templates("{}/{}", "{}/1000", "{}/1000:{}", "2/{}:{}:{}")
option_values = st.one_of(
    numbers,
    token_strings,
    st.text(max_size=6),
    fill_templates(
        *["rate:{},{}..{}", "orders:{},{}..{}", "beta:{},{}+gamma:{},{}", "beta:{},{}", "lift:{}"],
        *["loss:{}pp", "hdi:{}", "{},{}", "A={},B={}", "{}abs"],
        *["{}d", "{}d..{}d", "revenue>{}", "date={}"],
    ),
)


def sample_value_flags(command_name):
    """Return a strategy for each declared flag that takes a value and writes no file."""
    flags = COMMANDS[command_name].collect_flags()
    return st.sampled_from(
        [text for text, flag in flags.items() if flag.metavar and not flag.declaration.is_path]
    )


def assert_result_or_error(result):
    if result.status == 2:
        error_line, *choice_lines = result.stderr.splitlines()
        assert (result.stdout, error_line[:18]) == ("", "bayeslift: error: ")
        assert all(line.startswith("  ") for line in choice_lines)
    else:
        assert (result.status, bool(result.stdout), result.stderr) == (0, True, "")
        assert "nan%" not in result.stdout


@pytest.fixture(autouse=True)
def small_table(run_command):
    table = bl.simulate(baseline="30%", daily=40, days=3, order_value=9)
    table.write_csv("users.csv")
    return table


valid_counts = st.integers(1, 10**7).flatmap(
    lambda trials: st.tuples(st.integers(0, trials), st.just(trials))
)


@fuzz
@given(valid_counts, valid_counts, st.sampled_from(["", ","]), st.integers(1, 500))
def test_valid_totals_give_conjugate_posterior(run_command, first, second, grouping, alpha):
    """Expected values: SciPy's Beta distribution."""
    counts = {"A": first, "B": second}
    arguments = [f"{name}={k:{grouping}}/{n:{grouping}}" for name, (k, n) in counts.items()]
    record = run_command("compare", *arguments, "--prior", f"beta:{alpha},7", "--json").json
    for variant in record["metrics"][0]["variants"]:
        successes, trials = counts[variant["name"]]
        assert variant["units"] == trials
        expected = stats.beta(alpha + successes, 7 + trials - successes).mean()
        assert variant["mean"] == pytest.approx(expected)


@settings(fuzz, max_examples=settings().max_examples // 4)
@given(st.integers(1, 40), st.integers(1, 60), st.booleans())
def test_valid_options_give_direct_means(run_command, small_table, cap, first_user, is_file):
    """Expected values: Polars, on the same table."""
    Path("job.toml").write_text(
        f'data = "users.csv"\nvariant = "variant"\nwhere = "user>={first_user}"\n'
        f'metrics = [{{column = "revenue", cap = {cap}}}]'
    )
    arguments = (
        f"users.csv --variant variant --where 'user>={first_user}' --metric revenue --cap {cap}"
    )
    record = run_command(f"analyze {'--config job.toml' if is_file else arguments} --json").json
    rows = small_table.filter(small_table["user"] >= first_user)
    for variant in record["metrics"][0]["variants"]:
        expected = rows.filter(variant=variant["name"])["revenue"].clip(0, cap).mean()
        assert variant["observed"] == pytest.approx(expected)


@fuzz_thoroughly
@given(st.one_of(totals, token_strings), totals)
def test_arbitrary_totals(run_command, first, second):
    assert_result_or_error(run_command("compare", f"A={first}", f"B={second}"))


@fuzz_thoroughly
@given(sample_value_flags("compare"), option_values, st.booleans())
def test_arbitrary_compare_option(run_command, flag, value, is_revenue):
    variants = ["A=9/90:300", "B=0/80:0"] if is_revenue else ["A=9/90", "B=0/80"]
    assert_result_or_error(run_command("compare", *variants, f"{flag}={value}"))


@fuzz_thoroughly
@given(sample_value_flags("analyze"), option_values)
def test_arbitrary_analyze_option(run_command, flag, value):
    options = {"--variant": "variant", "--time": "date", "--metric": "revenue", flag: value}
    arguments = [f"{flag}={value}" for flag, value in options.items()]
    assert_result_or_error(run_command("analyze", "users.csv", *arguments))


@fuzz_thoroughly
@given(sample_value_flags("plan"), option_values)
def test_arbitrary_plan_option(run_command, flag, value):
    options = {"--baseline": "9%", "--lift": "9%", "--daily": 90, "--days": 8, "--runs": 100}
    arguments = [f"{flag}={value}" for flag, value in (options | {flag: value}).items()]
    assert_result_or_error(run_command("plan", *arguments))


toml_keys = st.sampled_from([*ANALYSIS_DECLARATIONS, *bl.Metric.declarations, "format", "include"])
toml_values = st.recursive(
    st.one_of(
        st.sampled_from(["true", "false", "1", "-0.5", "nan", "2026-03-01"]),
        st.one_of(token_strings, st.sampled_from(["date", "revenue"])).map(json.dumps),
    ),
    lambda elements: st.one_of(
        st.lists(elements, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
        st.dictionaries(toml_keys, elements, max_size=2).map(
            lambda table: "{" + ", ".join(f"{key} = {item}" for key, item in table.items()) + "}"
        ),
    ),
    max_leaves=4,
)


@fuzz_thoroughly
@given(st.dictionaries(toml_keys, toml_values, min_size=1, max_size=2), st.booleans())
def test_arbitrary_experiment_file(run_command, table, is_of_metric):
    tables = [{"data": '"users.csv"', "variant": '"variant"'}, {"column": '"revenue"'}]
    tables[is_of_metric] |= table
    top_level, metric = ("\n".join(map(" = ".join, table.items())) for table in tables)
    has_metrics = "metrics" in tables[0]
    Path("job.toml").write_text(top_level if has_metrics else f"{top_level}\n[[metrics]]\n{metric}")
    assert_result_or_error(run_command("analyze --config job.toml"))
