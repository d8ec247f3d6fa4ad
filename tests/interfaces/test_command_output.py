"""What the command prints, and its exit status."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import bayeslift as bl
from bayeslift.cli import progress

ANALYZE_USERS = "analyze users.csv --variant variant"
PROGRAM = [sys.executable, "-m", "bayeslift"]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="signals and pipes differ")


class TerminalBuffer(io.StringIO):
    def isatty(self):
        return True


def test_json_has_documented_shape(run_command, users):
    record = run_command(
        f"{ANALYZE_USERS} --metric converted --metric revenue --time date --json"
    ).json
    assert (record["format"], record["control"], record["interval_prob"]) == (1, "A", 0.95)
    assert record["verdict"].keys() >= {"decision", "status", "variant", "message"}
    assert all(check.keys() >= {"name", "status", "message"} for check in record["checks"])
    converted, revenue = record["metrics"]
    assert (converted["kind"], revenue["kind"]) == ("conversion", "revenue")
    control, treatment = revenue["variants"]
    assert (control["lift"], control["prob_beats_control"]) == (None, None)
    assert treatment["units"] == (users["variant"] == "B").sum()
    assert treatment["observed"] == pytest.approx(users.filter(variant="B")["revenue"].mean())
    assert treatment["lift"]["low"] < treatment["lift"]["median"] < treatment["lift"]["high"]
    assert revenue["buyers"]["variants"][1]["prob_best"] == converted["variants"][1]["prob_best"]
    last_day = converted["timeline"][-1]
    assert last_day["time"] == "2026-03-11"
    assert last_day["verdict"]["message"] == record["verdict"]["message"]
    assert last_day["variants"][1]["lift"] == pytest.approx(converted["variants"][1]["lift"])


def test_compare_command_equals_compare_function(run_command):
    data = {"old one": bl.RevenueData(9_000, 400, 16_000), "a=b": bl.RevenueData(1_000, 55, 2_500)}
    prior = bl.RevenuePrior(bl.BetaPrior(2, 40), bl.GammaPrior.about(40, (20, 70)))
    expected = bl.compare(
        data, control="a=b", prior=prior, order_cv=1, split=[9, 1], rule=bl.HDIRule(0.9)
    )
    actual = run_command(
        "compare 'old one=400/9,000:16000' a=b=55/1000:2500 --control a=b --order-cv 1 "
        "--prior beta:2,40+orders:40,20..70 --split 90,10 --rule hdi:90% --json"
    )
    assert actual.json == expected.to_dict()


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("compare A=11/10 B=1/10", "Variant 'A': "),
        ("compare A=-1/10 B=1/10", "successes"),
        ("compare A=0.21/1000 B=0.23/1000", "successes"),
        ("compare A=nan/10 B=1/10", "must be a number"),
        ("compare A=21.000/100.000 B=1/10", "without a point"),
        ("compare A=1/10", "from 2 to 200 variants; got 1"),
        ("compare A=1/10 A=2/10", "given twice"),
        ("compare A=1/10 B=1/10:5", "same kind"),
        ("compare A=1/10 B=2/10 --control C", "The choices are 'A', 'B'"),
        ("compare A=1/10 B=2/10 --max-loss 0.01", "--max-loss requires a unit"),
        ("compare A=1/10 B=2/10 --max-loss 1% --rule hdi", "--max-loss configures the default"),
        ("compare A=1/10 B=2/10 --split 1,2,3", "one weight"),
        ("compare A=1/10 B=2/10 --order-cv 1", "--order-cv"),
        ("compare A=1/10 B=2/10 --prior orders:60", "BetaPrior"),
        ("compare A=1/10 B=2/10 --jsno", "Did you mean '--json'"),
        ("compare A=1/10 B=2/10 --report absent/out.html", "directory that exists"),
        ("compare A=1/10 B=2/10 --report ''", "directory that exists"),
        ("serve one two", "one directory"),
        ("serve --port 70000", "--port must be an integer from 0 to 65,535"),
        ("analyse", "Did you mean 'analyze'"),
        ("analyze", "bayeslift analyze users.csv"),
        ("analyze job.toml", "--config"),
        ("analyze empty.csv --variant v --metric m", "empty"),
        ("analyze absent.csv --variant v --metric m", "absent.csv"),
        ("analyze truncated.parquet --variant variant --metric converted", "truncated.parquet"),
        (f"{ANALYZE_USERS} --metric revenu", "Did you mean 'revenue'"),
        (f"{ANALYZE_USERS} --metric revenue --control a1", "The choices are 'A', 'B'"),
        ("analyze users.csv --variant user --metric revenue", "200"),
        ("plan --data users.csv --metric revenue --metric converted --lift 9%", "one --metric"),
    ],
)
def test_bad_input_gets_one_error_line(run_command, users, command_line, message):
    Path("empty.csv").touch()
    users.write_parquet("truncated.parquet")
    os.truncate("truncated.parquet", 5_000)
    status, stdout, stderr = run_command(command_line)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert "=`" not in stderr  # the Python spelling of an option


@pytest.fixture
def ambiguous_command(run_command):
    """A command line whose table has no evident control."""
    Path("colours.csv").write_text("colour,n,signups\nblue,1000,50\ndark red,1000,60\n")
    return "analyze colours.csv --variant colour --visitors n --metric signups"


def test_request_prints_arguments_to_paste(run_command, ambiguous_command):
    status, stdout, stderr = run_command(ambiguous_command)
    assert (status, stdout) == (2, "")
    choices = [line.strip() for line in stderr.splitlines()[2::2]]
    assert choices == ["--control blue", "--control 'dark red'", "--no-control"]
    assert run_command(f"{ambiguous_command} {choices[1]} --json").json["control"] == "dark red"


def test_request_is_json_on_stdout(run_command, ambiguous_command):
    status, stdout, _ = run_command(f"{ambiguous_command} --json")
    error = json.loads(stdout)["error"]
    assert (status, error.keys(), len(error["choices"])) == (2, {"message", "choices"}, 3)
    for choice in error["choices"]:
        assert choice["description"]
        assert run_command(f"{ambiguous_command} {shlex.join(choice['arguments'])}").status == 0


def test_json_in_experiment_file_applies_to_errors(run_command):
    Path("job.toml").write_text('json = true\ndata = "t.csv"\nmax_loss = "3"')
    status, stdout, _ = run_command("analyze --config job.toml")
    assert (status, json.loads(stdout)["error"]["choices"]) == (2, [])


@pytest.mark.parametrize(
    ("answers", "expected_status"), [("2\n", 0), ("9\nx\n2\n", 0), ("\n", 2), ("", 2)]
)
def test_terminal_gets_numbered_prompt(
    run_command, ambiguous_command, monkeypatch, answers, expected_status
):
    terminal = TerminalBuffer()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", TerminalBuffer(answers))
        patch.setattr(sys, "stderr", terminal)
        status, stdout, _ = run_command(ambiguous_command)
    assert status == expected_status
    assert "Choose from 1 to 3" in terminal.getvalue()
    assert ("add: --control 'dark red'" in terminal.getvalue()) == (status == 0)
    assert ("dark red [control]" in stdout) == (status == 0)


def test_control_characters_in_errors_are_escaped(run_command):
    stderr = run_command("demo", "extra\x1b[2J\nline").stderr
    assert (stderr.count("\n"), "\x1b" in stderr) == (1, False)


@pytest.mark.parametrize(
    ("treatment", "decision", "expected_status"),
    [
        ("6000/100000", "ship", 0),
        ("5000/100000", "keep_running", 0),
        ("4000/100000", "keep_control", 3),
        ("4000/80000", "invalid", 3),
    ],
)
def test_fail_on_exits_after_all_outputs(run_command, treatment, decision, expected_status):
    status, stdout, stderr = run_command(
        f"compare A=5000/100000 B={treatment} --fail-on invalid,keep_control --json --csv out.csv"
    )
    assert (status, stderr) == (expected_status, "")
    assert json.loads(stdout)["verdict"]["decision"] == decision
    assert Path("out.csv").stat().st_size


def test_history_adds_days_and_classic_rules(run_command):
    summary, with_history = (run_command(f"demo {flag}").stdout for flag in ("", "--history"))
    assert len(summary.splitlines()) <= 30
    assert "z-test" not in summary
    assert "z-test" in with_history
    assert "2026-03-02" in with_history


def test_history_requires_time(run_command, users):
    assert (
        "--history requires --time"
        in run_command(f"{ANALYZE_USERS} --metric converted --history").stderr
    )


def test_recommend_split_equals_method(run_command):
    data = {"A": (1_000, 50), "B": (1_000, 70), "C": (1_000, 40)}
    expected = bl.compare({name: bl.BinomialData(*counts) for name, counts in data.items()})
    command_line = "compare A=50/1000 B=70/1000 C=40/1000 --recommend-split"
    shares = run_command(f"{command_line} --json").json["recommended_split"]
    assert shares == pytest.approx(expected.recommend_split())
    assert sum(shares.values()) == pytest.approx(1)
    assert f"{shares['B']:.1%}" in run_command(command_line).stdout


@pytest.fixture
def profits_command(run_command):
    """Two experiments with mean profit 5 and 0, standard deviation 3, and a difference of 1."""
    rows = [
        (experiment, variant, mean + (variant == "B") + sign * (3 + index / 1e4))
        for experiment, mean in [("gains", 5), ("breaks even", 0)]
        for variant in "AB"
        for index in range(200)
        for sign in (-1, 1)
    ]
    pl.DataFrame(rows, ["test", "variant", "profit"], orient="row").write_csv("profits.csv")
    return "analyze profits.csv --experiment test --variant variant --metric profit"


@pytest.mark.parametrize("option", ["--prior lift:10%", "--guardrail 2% --higher-is-better"])
def test_experiment_without_relative_lift_is_skipped(run_command, profits_command, option):
    assert "breaks even" in run_command(f"{profits_command} {option}").stdout
    record = run_command(f"{profits_command} {option} --json").json
    assert (list(record["experiments"]), list(record["skipped"])) == (["gains"], ["breaks even"])


def test_fail_on_applies_to_any_experiment(run_command, profits_command):
    assert run_command(f"{profits_command} --fail-on ship").status == 3
    assert run_command(f"{profits_command} --fail-on keep_control").status == 0


def test_aa_command_equals_function(run_command, users):
    Path("job.toml").write_text(
        'data = "users.csv"\nvariant = "variant"\nmetrics = ["converted"]\nreport = "out.html"'
    )
    expected = bl.run_aa_test("users.csv", variant="variant", metrics="converted", runs=100, seed=3)
    assert run_command("aa --config job.toml --runs 100 --seed 3 --json").json == expected.to_dict()
    assert not Path("out.html").exists()


def test_try_prior_names_each_prior(run_command):
    record = run_command(
        "compare A=50/999 B=60/999 --prior rate:5% --try-prior lift:9% --json"
    ).json
    assert list(record["prior_comparison"]["priors"]) == ["rate:5%", "lift:9%"]


def test_progress_appears_only_after_delay(monkeypatch):
    terminal = TerminalBuffer()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    with progress.show_progress("Analysing"):
        pass
    assert terminal.getvalue() == ""

    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0.01)
    deadline = time.monotonic() + 30
    with progress.show_progress("Analysing"):
        while "Analysing" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "Analysing" in terminal.getvalue()


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["analyze", "--help"], {"numpy", "scipy", "polars", "rich"}),
        (
            ["compare", "A=1/9", "B=2/9"],
            {"polars", "narwhals", "matplotlib", "scipy.stats", "numpy.random"},
        ),
    ],
)
def test_command_imports_only_what_it_needs(arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "bayeslift.cli" in imported_modules
    assert not imported_modules & forbidden_modules


@requires_posix
def test_closed_pipe_exits_silently():
    command = [*PROGRAM, "simulate", "--baseline", "5%", "--daily", "9000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@requires_posix
def test_interrupt_exits_silently(tmp_path):
    fifo_path = tmp_path / "slow.csv"
    os.mkfifo(fifo_path)
    command = [*PROGRAM, "analyze", fifo_path, "--variant", "v", "--metric", "m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, fifo_path.open("w"):
        process.send_signal(signal.SIGINT)  # `open` has returned, so the command is reading
        assert (process.wait(timeout=30), process.stderr.read()) == (130, b"")


@requires_posix
@pytest.mark.parametrize("arguments", ["--help", "compare A=1/9 B=2/9 --json"])
@pytest.mark.parametrize("redirection", [">&-", "1</dev/null"], ids=["closed", "read-only"])
def test_failed_write_to_stdout_is_one_error_line(arguments, redirection):
    command = f"{shlex.join(PROGRAM)} {arguments} {redirection}"
    process = subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert process.stderr.startswith("bayeslift: error: Cannot write to standard output")


def test_unencodable_characters_are_escaped():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [*PROGRAM, "compare", "新=1/9", "B=2/9"]
    assert rb"\u65b0" in subprocess.check_output(command, env=environment)
