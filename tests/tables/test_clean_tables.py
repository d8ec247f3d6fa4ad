"""Clean tables get no request. Expected values: a Polars group-by of the simulated users."""

import pytest
from clean_tables import make_clean_table
from table_helpers import load_table, summarize_loaded

import bayeslift as bl

TABLE_COUNT = 200


def test_at_most_two_percent_of_clean_tables_get_a_request():
    requests = {}
    for seed in range(TABLE_COUNT):
        table, options, expected = make_clean_table(seed)
        try:
            loaded = load_table(table, **options)
        except bl.ClarificationRequest as request:
            requests[seed] = request.message
            continue
        means = {name: mean for name, (_, mean) in summarize_loaded(loaded).items()}
        assert means == pytest.approx(expected), seed
    print(f"{len(requests)} of {TABLE_COUNT} tables got a request: {requests}")
    assert len(requests) <= 0.02 * TABLE_COUNT
