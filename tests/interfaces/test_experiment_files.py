"""Experiment files, and the files that they include."""

from pathlib import Path

import polars as pl
import pytest

import bayeslift as bl
from bayeslift.cli.arguments import parse_arguments
from bayeslift.spec.experiment_file import format_experiment_file, read_experiment_file
from bayeslift.spec.job import JobSpec

SHARED_DEFINITIONS = """
variant = "group"
max_loss = "1%"
where = "staff=no"

[[metrics]]
name = "Revenue"
column = "spend"
cap = "99%"
prior = "prior.json"

[[metrics]]
name = "Errors"
column = "errors"
guardrail = "5%"
lower_is_better = true
"""


@pytest.fixture
def build_job(tmp_path, monkeypatch):
    """Return the job of an experiment file that includes SHARED_DEFINITIONS from elsewhere."""
    monkeypatch.chdir(tmp_path)
    Path("team").mkdir()
    Path("team/metrics.toml").write_text(SHARED_DEFINITIONS)
    bl.LiftPrior.within("20%").save("team/prior.json")

    def build_job(text, *arguments):
        Path("job.toml").write_text(f'include = ["team/metrics.toml"]\n{text}')
        invocation = parse_arguments(["analyze", "--config", "job.toml", *arguments])
        return JobSpec.from_options(invocation.build_options())

    return build_job


def test_file_equals_command_line(run_command, users):
    Path("job").mkdir()
    bl.LiftPrior.within("20%").save("job/prior.json")
    Path("job/test.toml").write_text(
        """
        format = 1
        data = "../users.csv"
        variant = "variant"
        split = {A = 1, B = 1}
        max_loss = "0.25%"
        no_time = true
        report = "out.html"
        metrics = [
            {column = "revenue", kind = "revenue", cap = "99%", prior = "prior.json"},
            {column = "converted", lower_is_better = true, guardrail = "5%", covariates = ["user"]},
        ]
        """
    )
    expected = run_command(
        "analyze users.csv --variant variant --max-loss 0.25% --no-time --metric revenue --cap 99% "
        "--metric-prior job/prior.json --metric converted --lower-is-better --guardrail 5% "
        "--covariate user --json"
    ).json
    assert run_command("analyze --config job/test.toml --json").json == expected
    assert Path("job/out.html").exists()
    overridden = run_command("analyze --config job/test.toml --max-loss 1% --json").json
    assert "1%" in overridden["rule"]


def test_included_file_supplies_defaults_and_metrics(build_job):
    spec = build_job('max_loss = "2%"').experiment
    assert (spec.table.variant, spec.design.max_loss.text) == ("group", "2%")
    assert [metric.label for metric in spec.metrics] == ["Revenue", "Errors"]
    assert spec.metrics[0].prior == bl.LiftPrior.within("20%")


def test_metrics_refer_to_included_definitions_by_name(build_job):
    job = build_job('metrics = ["clicks", {name = "Errors", guardrail = "1%"}, "Revenue"]')
    clicks, errors, revenue = job.experiment.metrics
    assert clicks == bl.Metric("clicks")
    assert errors == bl.Metric("errors", name="Errors", guardrail="1%", lower_is_better=True)
    assert (revenue.column, revenue.cap) == ("spend", "99%")


def test_included_guardrails_apply_unless_overridden(build_job):
    def list_guardrails(text):
        return [(metric.label, metric.guardrail) for metric in build_job(text).experiment.metrics]

    assert list_guardrails('metrics = ["clicks"]') == [("clicks", None), ("Errors", "5%")]
    overridden = list_guardrails('metrics = [{name = "Errors", guardrail = "1%"}, "clicks"]')
    assert overridden == [("Errors", "1%"), ("clicks", None)]


def test_command_line_refers_to_included_definitions(build_job):
    (metric,) = build_job("", "--metric", "Revenue", "--cap", "500").experiment.metrics
    assert (metric.column, metric.cap) == ("spend", "500")


def test_filters_of_all_levels_apply(build_job):
    table = build_job('where = ["age>17"]', "--where", "os=ios").experiment.table
    assert list(map(str, table.where)) == ["staff=no", "age>17", "os=ios"]


def test_several_included_files_add_their_metrics(build_job):
    Path("more.toml").write_text(
        'metrics = [{name = "Errors", column = "crashes"}, {name = "Clicks", column = "clicks"}]'
    )
    Path("both.toml").write_text('include = ["team/metrics.toml", "more.toml"]')
    metrics = read_experiment_file("both.toml").build_job().experiment.metrics
    assert [metric.column for metric in metrics] == ["spend", "crashes", "clicks"]


def test_unknown_definition_names_nearest_match(build_job):
    with pytest.raises(bl.InputError, match="Did you mean 'Errors'"):
        build_job('metrics = [{name = "Error"}]')


def test_events_of_a_database_are_table_names(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text('data = "sqlite:///shop.db"\nevents = "orders"\ncsv = "out.csv"')
    job = read_experiment_file(path).build_job()
    assert (job.source.data, job.source.events) == (("sqlite:///shop.db",), ("orders",))
    assert job.output.csv == str(tmp_path / "out.csv")


def test_directory_of_the_file_is_not_a_glob(run_command, users):
    Path("job[1]").mkdir()
    users.write_csv("job[1]/part.csv")
    Path("job[1]/job.toml").write_text('data = "*.csv"\nvariant = "variant"\ncsv = "out[1].txt"')
    record = run_command("analyze --config job[1]/job.toml --metric converted --json").json
    assert sum(variant["units"] for variant in record["metrics"][0]["variants"]) == len(users)
    assert Path("job[1]/out[1].txt").exists()


def test_written_paths_are_relative_to_the_file(build_job):
    job = build_job('data = "users.csv"')
    Path("team/copy.toml").write_text(format_experiment_file(job, "team"))
    copy = read_experiment_file("team/copy.toml").build_job()
    assert Path(copy.source.data[0]).resolve() == Path("users.csv").resolve()
    assert copy.experiment == job.experiment


def test_frame_cannot_be_written_to_a_file():
    with pytest.raises(bl.InputError, match="requires a path or a URL"):
        format_experiment_file(JobSpec.from_options({"data": pl.DataFrame({"a": [1]})}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('varient = "v"', "Did you mean 'variant'"),
        ('metrics = [{column = "a", caps = 3}]', "Did you mean 'cap'"),
        ("metrics = [{cap = 3}]", "requires a column"),
        ('json = "no"', "true or false"),
        ("variant = true", "a string or a number"),
        ("format = 2", "Upgrade"),
        ("variant = ", "not valid TOML"),
        ('include = ["./test.toml"]', "includes itself"),
        ('include = ["absent.toml"]', "Cannot read 'absent.toml'"),
        ("include = [3]", "takes paths"),
    ],
)
def test_invalid_file_is_refused(run_command, text, message):
    Path("test.toml").write_text(text)
    status, _, stderr = run_command("analyze --config test.toml")
    assert (status, stderr.count("\n")) == (2, 1)
    assert message in stderr


def test_exponential_includes_are_refused(tmp_path):
    for depth in range(30):
        (tmp_path / f"{depth}.toml").write_text(f"include = {[f'{depth + 1}.toml'] * 2}")
    (tmp_path / "30.toml").touch()
    with pytest.raises(bl.InputError, match="at most 100 files"):
        read_experiment_file(tmp_path / "0.toml")
