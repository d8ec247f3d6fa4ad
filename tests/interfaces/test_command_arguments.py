"""How a command line becomes a job, and a job or a choice a command line."""

import shlex

import pytest

import bayeslift as bl
from bayeslift.api.calls import format_call
from bayeslift.cli.arguments import parse_arguments
from bayeslift.cli.commands import COMMANDS
from bayeslift.cli.flags import format_job_command, list_flags, spell_job
from bayeslift.errors import Choice
from bayeslift.messages import Option
from bayeslift.spec.declaration import Spec, declare_column, declare_switch
from bayeslift.spec.experiment_file import format_experiment_file, read_experiment_file
from bayeslift.spec.job import (
    JOB_DECLARATIONS,
    JobSpec,
    build_specs,
    flatten_specs,
)

# Together these state every declared option; `test_examples_cover_every_option` enforces that.
EXAMPLES = [
    "a.csv b.csv --variant v --time day --unit user --cluster store --by country --by os "
    "--where 'country=NO,\"S,E\"' --where 'age>=18' --start 2026-03-02 --end 2026-04-01 "
    "--events orders.csv --events clicks.csv --event-time at --window 7d --duplicates drop "
    "--blanks zero --ignore id --timezone Europe/Oslo --date-format %y-%m-%d --month-first "
    "--decimal , --sheet Two --table t --funnel event=view,cart --exposure event=start "
    "--metric spend --kind mean --name=-net --metric-where paid=1 --metric-window 7d..14d "
    "--lookback 4w --agg max --once-per order --cap 99% --covariate x --covariate y "
    "--guardrail 0.01pp --lower-is-better --metric-prior lift:10% --metric-order-cv 2 "
    "--metric event --equals a,b --per views --higher-is-better "
    "--control A --split 2026-03-02:90,10 --split 2026-03-09:A=50,B=50 --prior beta:2,40 "
    "--order-cv 1.5 --max-loss 0.0001abs --planned-visitors 20,000 --non-inferiority 2% "
    "--min-lift 1% --min-days 3 --interval-prob 90% --annual-visitors 1e6 --json --history "
    "--recommend-split --try-prior rate:5% --report r.html --markdown r.md --csv r.csv "
    "--fail-on invalid,keep_control",
    "totals.csv --experiment test --no-time --visitors n --no-cumulative --independent-rows "
    "--time-unit week --start -3 --metric total --buyers b --squares s --variance v --no-control "
    "--split 1,2 --rule hdi:90% --design-effect 2 --prior beta:2,40+gamma:3,100",
]


def parse_job(command_line):
    invocation = parse_arguments(["analyze", *shlex.split(command_line)])
    return JobSpec.from_options(invocation.build_options())


def test_examples_cover_every_option():
    jobs = [parse_job(example) for example in EXAMPLES]
    stated = {name for job in jobs for name in job.get_stated_options()}
    assert stated == JOB_DECLARATIONS.keys()
    metrics = [metric for job in jobs for metric in job.experiment.metrics]
    stated = {name for metric in metrics for name in metric.get_stated_options()}
    assert stated == bl.Metric.declarations.keys()


@pytest.mark.parametrize("example", EXAMPLES, ids=["rows", "totals"])
class TestRoundTrip:
    def test_command_line(self, example):
        job = parse_job(example)
        rebuilt = parse_job(shlex.join(spell_job(job)))
        assert rebuilt.get_stated_options() == job.get_stated_options()

    def test_experiment_file(self, example, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        job = parse_job(example)
        (tmp_path / "job.toml").write_text(format_experiment_file(job))
        rebuilt = read_experiment_file("job.toml").build_job()
        assert rebuilt.get_stated_options() == job.get_stated_options()

    def test_python_call(self, example, monkeypatch):
        job = parse_job(example)
        for name in ("analyze", "analyze_each"):
            monkeypatch.setattr(bl, name, lambda data, **options: {"data": data, **options})
        options = eval(format_call(job.source, job.experiment), {"bl": bl})
        assert flatten_specs(*build_specs(options)) == flatten_specs(job.source, job.experiment)


def test_spelled_job_has_no_database_url():
    job = parse_job("postgresql://ann:s3cret@db.invalid/shop --table users --metric x")
    assert format_job_command(job) == "bayeslift analyze '<database URL>' --table users --metric x"
    assert "db.invalid" not in format_call(job.source, job.experiment)


def test_declared_field_becomes_flags():
    class NewSpec(Spec):
        sample_weight: str | None = declare_column("help")
        stratify: bool | None = declare_switch("help", negation="the opposite")

    flags = [flag.text for flag in list_flags(NewSpec)]
    assert flags == ["--sample-weight", "--stratify", "--no-stratify"]


def test_metric_option_applies_to_preceding_metric_or_to_all():
    job = parse_job(
        "--cap 5 --covariate a --lower-is-better --metric x --covariate b "
        "--metric y --cap 6 --higher-is-better"
    )
    assert job.experiment.metrics == (
        bl.Metric("x", cap="5", covariates=["a", "b"], lower_is_better=True),
        bl.Metric("y", cap="6", covariates=["a"], higher_is_better=True),
    )


def test_table_and_metric_options_of_one_name_are_distinct():
    spec = parse_job(
        "--metric x --where a=1 --metric-where b=2 --window 3d --metric-window 1d..2d"
    ).experiment
    (metric,) = spec.metrics
    assert (str(spec.table.where[0]), spec.table.window.seconds) == ("a=1", 3 * 86_400)
    assert str(metric.where[0]) == "b=2"
    assert (metric.window.start_seconds, metric.window.end_seconds) == (86_400, 172_800)


@pytest.mark.parametrize(
    "command_line",
    [
        "t.csv --metric x",
        "t.csv --metric x --agg sum --lower-is-better",
        "t.csv --metric x --metric y --metric z --where a=1",
        "t.csv --metric x --metric y --for-metric 2 --cap 9",
        "--config job.toml",
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        [Option("agg", "mean", 0)],
        [Option("kind", "mean", 0), Option("equals", "-a", 0), Option("higher_is_better", True, 0)],
        [Option("where", "currency=EUR"), Option("ignore", "--id"), Option("control", False)],
        [Option("day_first", False), Option("time", False), Option("end", 3.0)],
        [Option("where", "paid=1", 0), Option("window", "7d", 0)],
    ],
)
def test_appended_choice_equals_applied_choice(command_line, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.toml").write_text('data = "t.csv"\nwhere = "a=1"\nmetrics = ["x", "y"]')
    invocation = parse_arguments(["analyze", *shlex.split(command_line)])
    arguments = invocation.spell_choice(Choice("description", tuple(options)))
    job = parse_job(command_line)
    actual = parse_job(f"{command_line} {shlex.join(arguments)}").get_stated_options()
    assert actual == job.apply_options(options).get_stated_options() != job.get_stated_options()


def test_choice_selects_metric_only_where_required():
    choice = Choice.from_options("description", Option("agg", "mean", 0))
    assert parse_arguments(["analyze", "--metric=x"]).spell_choice(choice) == ["--agg", "mean"]
    invocation = parse_arguments(["analyze", "--metric=x", "--metric=y"])
    assert invocation.spell_choice(choice) == ["--for-metric", "1", "--agg", "mean"]


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--variant a --variant b", "--variant is given twice"),
        ("--metric x --cap 1 --cap 2", "--cap is given twice for one metric"),
        ("--config a.toml --config b.toml", "--config is given twice"),
        ("--time day --no-time", "--time and --no-time contradict"),
        ("--metric x --lower-is-better --higher-is-better", "contradict"),
        ("--split 1,1 --split 1,2", "only for a ramp"),
        ("--metric x --for-metric 2 --cap 1", "--for-metric must be from 1 to 1"),
        ("--metric x --for-metric 0", "--for-metric must be an integer from 1"),
        ("--funnel e=a,b --metric-window 7d", "--metric-window requires a --metric"),
        ("--metric x --metric-window 9d..2d", "--metric-window must end after it starts"),
        ("--metric x --metric-where x", "--metric-where takes a condition"),
        ("--funnel e=a,a", "--funnel requires from 2 to 100 distinct steps"),
        ("--funnel e", "--funnel takes a column and its steps"),
        ("--fail-on winner", "--fail-on must be one of 'ship'"),
        ("--variant", "expected one argument"),
        ("--metric x " * 101, "at most 100 metrics"),
    ],
)
def test_invalid_arguments_are_refused(run_command, command_line, message):
    status, stdout, stderr = run_command(f"analyze t.csv {command_line}")
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


def test_negative_number_is_a_value():
    invocation = parse_arguments(["simulate", "--lift", "-5%,-.5%", "--baseline", "-3"])
    assert invocation.stated_options == {"lift": "-5%,-.5%", "baseline": "-3"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(run_command, command):
    status, stdout, _ = run_command(f"{command} --help")
    assert status == 0
    assert "examples:" in stdout
    assert "%%" not in stdout
