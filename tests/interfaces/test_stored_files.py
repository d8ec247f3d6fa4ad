"""Files that an earlier release stored. Expected values: that release's own output."""

import json
from pathlib import Path

import pytest

import bayeslift as bl

STORED_DIRECTORY = Path(__file__).with_name("stored") / "format1"
PROSE_KEYS = {"message", "headline", "rule", "notes"}
# These forecast when the default rule stops. It now also allows for variation between days.
FORECAST_KEYS = {"more_visitors", "more_days"}


def assert_superset(actual, expected):
    """Assert that every key and figure is still there. Keys may be added, and prose reworded."""
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys()
        for key in expected.keys() - PROSE_KEYS - FORECAST_KEYS - {"checks"}:
            assert_superset(actual[key], expected[key])
        assert get_check_statuses(actual).items() >= get_check_statuses(expected).items()
    elif isinstance(expected, list):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_superset(actual_element, expected_element)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-5)
    else:
        assert actual == expected


def get_check_statuses(record):
    return {check["name"]: check["status"] for check in record.get("checks", [])}


def test_stored_experiment_file_gives_stored_result(run_command):
    actual = run_command("analyze", "--config", STORED_DIRECTORY / "experiment.toml", "--json").json
    assert_superset(actual, json.loads((STORED_DIRECTORY / "result.json").read_text()))


def test_stored_prior_round_trips(tmp_path):
    stored_path, copy_path = STORED_DIRECTORY / "prior.json", tmp_path / "copy.json"
    bl.LiftPrior.load(stored_path).save(copy_path)
    assert_superset(json.loads(copy_path.read_text()), json.loads(stored_path.read_text()))
