"""The public functions: their options, their errors, and the calls that reproduce them."""

import ast
import doctest
import importlib
import importlib.util
import inspect
import pickle
import re
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import bayeslift as bl
from bayeslift.spec.job import ANALYSIS_DECLARATIONS

PACKAGE_DIRECTORY = Path(bl.__file__).parent
COUNTS = {"new": bl.BinomialData(1_000, 60), "Control": bl.BinomialData(9_000, 450)}
TOTALS_OPTIONS = {"variant": "variant", "visitors": "visitors", "metrics": "conversions"}


def list_modules_with_examples():
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if ">>> " in path.read_text("utf-8")]
    relative_paths = [path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("") for path in paths]
    return sorted(".".join(path.parts).removesuffix(".__init__") for path in relative_paths)


@pytest.mark.parametrize("module_name", list_modules_with_examples())
def test_docstring_examples(module_name, tmp_path, monkeypatch, require_dependency):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module_name)
    if "to_pymc(" in inspect.getsource(module):
        require_dependency(importlib.util.find_spec("pymc"), "PyMC")
    result = doctest.testmod(module, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", sorted(set(bl.__all__) - {"plots", "metrics", "MetricKind"}))
def test_public_name_has_example(name):
    assert ">>> " in getattr(bl, name).__doc__


@pytest.mark.parametrize("function", [bl.analyze, bl.analyze_each])
def test_help_documents_every_option(function):
    declared_names = set(ANALYSIS_DECLARATIONS)
    documented_names = set(re.findall(r"(?m)^    (\w+): ", inspect.getdoc(function)))
    expected = declared_names - ({"experiment"} if function is bl.analyze else set())
    assert set(inspect.signature(function).parameters) == expected
    assert documented_names >= expected


def test_no_flag_is_spelled_outside_the_command():
    flag = re.compile(r"(?<![\w-])--[a-z]+[a-z-]*\b(?![\w-]*[:)])")  # not a CSS variable
    offenders = [
        (str(path.relative_to(PACKAGE_DIRECTORY)), node.lineno)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if "cli" not in path.relative_to(PACKAGE_DIRECTORY).parts
        for node in list_runtime_strings(ast.parse(path.read_text("utf-8")))
        if flag.search(node.value)
    ]
    assert offenders == []


def list_runtime_strings(tree):
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"varient": "variant"}, "Did you mean 'variant'"),
        ({"cap": "99%"}, "`bl.Metric(..., cap=)`"),
        ({"max_loss": 0.01}, "`max_loss=` requires a unit"),
        ({"variant": ["a", "b"]}, "`variant=` takes one name"),
        ({"metrics": [3.5]}, "`metrics=`"),
        ({"experiment": "test"}, "analyze_each"),
    ],
)
def test_invalid_option_is_named_as_a_keyword(simulated_users, options, message):
    with pytest.raises(bl.InputError, match=re.escape(message)):
        bl.analyze(simulated_users, **{"variant": "variant", "metrics": "converted"} | options)


def test_compare_takes_split_in_stated_order():
    result = bl.compare(COUNTS, control="control", split=[10, 90])
    assert result.variants == ("Control", "new")
    assert {check.status for check in result.checks} == {"ok"}
    assert bl.compare(COUNTS, control="control", split=[90, 10]).verdict.decision == "invalid"


def test_compare_notes_a_control_that_is_not_first(run_command):
    assert "`control='Control'`" in bl.compare(COUNTS, split=[1, 9]).to_dict()["notes"][0]
    record = run_command("compare new=60/1000 Control=50/1000 --json").json
    assert "--control Control" in record["notes"][0]


def test_recorded_call_reproduces_result(users):
    results = [
        bl.compare(COUNTS, split=[1, 9], prior=bl.BetaPrior(2, 30), rule=bl.HDIRule(0.9)),
        bl.analyze(
            Path("users.csv"),
            variant="variant",
            time="date",
            max_loss="1%",
            metrics=["converted", bl.Metric("revenue", cap="99%", prior=bl.LiftPrior.within(0.2))],
        ),
    ]
    for result in results:
        call = str(result.as_analysis().command)
        assert eval(call, {"bl": bl}).to_dict() == result.to_dict()
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_recorded_call_omits_data_in_memory():
    columns = {"variant": ["A", "B"], "visitors": [10, 10], "conversions": [1, 2]}
    assert bl.analyze(columns, **TOTALS_OPTIONS).command == (
        "bl.analyze(table, metrics='conversions', variant='variant', visitors='visitors')"
    )


@pytest.mark.parametrize(
    ("names", "control"),
    [(["Test", "CONTROL"], "CONTROL"), (["1", "0"], "0"), (["C", "B", "A"], "A")],
)
def test_conventional_name_is_the_control(names, control):
    table = pl.DataFrame({"variant": names, "visitors": 10, "conversions": 1})
    assert bl.analyze(table, **TOTALS_OPTIONS).control == control


@pytest.mark.parametrize(
    "options", [{}, {"time": "date"}, {"time": "date", "prior": "lift:30%", "max_loss": "1%"}]
)
def test_batched_experiments_equal_single_analyses(options):
    settings = [("40%", 2, 9), ("0%", 3, 9), ("-30%", 2, 9), ("60%", 2, 4), ("40%", 2, 9)]
    tables = {
        f"t{seed}": bl.simulate(
            baseline="5%",
            lift=lift,
            daily=3_000,
            variants=count,
            days=days,
            shape="daily",
            seed=seed,
        )
        for seed, (lift, count, days) in enumerate(settings)
    }
    # The same shape as t0, but with other names, later dates and a gap.
    tables["t4"] = tables["t4"].with_columns(
        pl.col("variant").replace({"A": "control", "B": "new"}),
        pl.col("date") + pl.duration(days=pl.col("date").dt.day() // 8 + 3),
    )
    tables["single variant"] = tables["t0"].filter(variant="A")
    table = pl.concat(part.with_columns(test=pl.lit(name)) for name, part in tables.items())

    experiments = bl.analyze_each(table, experiment="test", **TOTALS_OPTIONS, **options)
    assert list(experiments) == ["t0", "t1", "t2", "t3", "t4"]
    assert list(experiments.skipped) == ["single variant"]
    for name, analysis in experiments.items():
        expected = bl.analyze(tables[name], **TOTALS_OPTIONS, **options).to_frame()
        actual = experiments.to_frame().filter(experiment=name)
        assert actual["variant", "verdict"].equals(expected["variant", "verdict"])
        assert actual["prob_best"].to_list() == pytest.approx(
            expected["prob_best"].to_list(), abs=1e-9
        )
        assert analysis.to_frame().equals(expected)


def test_identifier_as_experiment_is_refused():
    row_count = 150_000
    table = pl.DataFrame(
        {"user": range(row_count), "variant": ["A", "B"] * (row_count // 2), "y": 1}
    )
    with pytest.raises(bl.InputError, match="100,000"):
        bl.analyze_each(table, experiment="user", variant="variant", metrics="y")


def test_compare_takes_one_direction():
    totals = {"A": bl.BinomialData(9_000, 450), "B": bl.BinomialData(9_000, 570)}
    assert bl.compare(totals, higher_is_better=True).verdict.variant == "B"
    assert bl.compare(totals, lower_is_better=True).verdict.variant == "A"
    with pytest.raises(bl.InputError, match="Keep one"):
        bl.compare(totals, lower_is_better=True, higher_is_better=True)


def test_spec_is_a_frozen_value():
    metric = bl.Metric("spend", cap="99%", covariates=["tenure"], where=[], name=None)
    assert repr(metric) == "Metric(column='spend', cap='99%', covariates=('tenure',))"
    assert {metric, replace(bl.Metric("spend", covariates="tenure"), cap="99%")} == {metric}
    assert replace(metric, cap=None) == bl.Metric("spend", covariates="tenure") != metric
    with pytest.raises(AttributeError):
        metric.cap = 5
    with pytest.raises(bl.InputError, match="Did you mean 'cap'"):
        bl.Metric("spend", capp=5)
