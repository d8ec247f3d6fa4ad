"""SQL engines give the same figures, checks and requests as Polars, whose means NumPy confirms."""

import itertools

import numpy as np
import pytest
from engines import upload_to_postgres
from simulated_tables import (
    AMBIGUOUS_SCENARIOS,
    CLEAN_SCENARIOS,
    assert_means,
    assert_same_outcome,
    make_duplicates,
    make_events,
    make_log,
    make_totals,
    make_unnamed_cluster,
    make_users,
    summarize_result,
)

SCENARIOS = CLEAN_SCENARIOS + AMBIGUOUS_SCENARIOS
# Spark takes seconds for each, so it gets one scenario of each shape and two requests.
SPARK_SCENARIOS = [make_users, make_totals, make_log, make_unnamed_cluster, make_duplicates]


@pytest.mark.parametrize(
    ("engine", "make_scenario"),
    [
        *itertools.product(["sqlite", "duckdb", "postgres"], SCENARIOS),
        *itertools.product(["ibis", "spark"], SPARK_SCENARIOS),
    ],
)
def test_engine_agrees_with_polars(load_table, engine, make_scenario):
    scenario = make_scenario(np.random.default_rng(5))
    outcome = scenario.map_tables(lambda rows: load_table(engine, rows)).analyze()
    assert_same_outcome(outcome, scenario.analyze())
    if scenario.means is None:
        assert isinstance(outcome, list)
    else:
        assert_means(outcome, scenario)


def test_command_on_a_database_url(postgres, postgres_url, run_command, tmp_path):
    scenario = make_events(np.random.default_rng(5))
    upload_to_postgres(postgres, "exposures", scenario.data)
    upload_to_postgres(postgres, "orders", scenario.events)
    result = run_command(
        f"analyze {postgres_url} --table exposures --events orders --variant arm --unit person "
        "--time seen --metric action=purchase --metric paid --agg sum --json --report out.html"
    )
    assert_means(summarize_result(result.json), scenario)
    report = (tmp_path / "out.html").read_text()
    assert "s3cret" not in result.stdout + result.stderr + report
    assert "database URL" in report
