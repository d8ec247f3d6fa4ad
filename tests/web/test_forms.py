"""The forms' fields, errors and results, over HTTP."""

import html
import json
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from web_server import Server, wait_until

import bayeslift as bl
from bayeslift.errors import InputError
from bayeslift.spec import DesignSpec, Metric, TableSpec
from bayeslift.spec.job import ANALYSIS_DECLARATIONS, JobSpec
from bayeslift.spec.planning import PlanSpec, ScenarioSpec
from bayeslift.web import drafts, labels, workers
from bayeslift.web.forms import Form
from bayeslift.web.pages.analysis_form import parse_job
from bayeslift.web.workspace import Workspace

QUERY = {"variant": "group", "metric.0.column": "converted"}
TOTALS = {
    "variant.0.visitors": "9,000",
    "variant.0.conversions": "450",
    "variant.1.visitors": "9000",
    "variant.1.conversions": "570",
}


def list_field_keys(reply):
    return set(re.findall(r'<(?:input|select)[^>]* name="([^"]*)"', reply.body))


def test_every_declared_option_has_a_field(server, make_users):
    keys = list_field_keys(server.get(server.upload({"users.csv": make_users(A=1, B=2)})))
    assert keys >= {*TableSpec.declarations, *DesignSpec.declarations, "funnel", "sheet"}
    assert keys >= {f"metric.0.{n}" for n in Metric.declarations.keys() - {"higher_is_better"}}
    planner_names = {*ScenarioSpec.declarations, *PlanSpec.declarations}
    assert list_field_keys(server.get("/planner")) >= planner_names


def test_labels_name_only_declared_options():
    names = {*ANALYSIS_DECLARATIONS, *Metric.declarations}
    names |= {*ScenarioSpec.declarations, *PlanSpec.declarations}
    assert labels.LABELS.keys() | labels.HINTS.keys() <= names


def test_job_survives_the_form(tmp_path):
    metric = Metric("spend", where=['plan="a,b"', "age>=18"], cap="99%", lower_is_better=False)
    job = JobSpec.from_options(
        {
            "data": ["users.csv"],
            "events": ["orders.csv"],
            "metrics": [metric, Metric("event", equals="a,b", window="7d..14d", guardrail="2%")],
            "funnel": "event=view,buy",
            "control": "false",
            "time": False,
            "by": ["country", "device"],
            "independent_rows": True,
            "split": ["2026-03-01:90,10", "2026-03-08:50,50"],
            "start": "2026-03-01",
            "prior": "beta:2,38",
            "max_loss": "0.01pp",
            "interval_prob": "90%",
        }
    )
    form = Form.from_items(Form.from_job(job).list_items())
    draft = drafts.Draft("id", tmp_path, ("users.csv", "orders.csv"))
    parsed = parse_job(form, draft, Workspace(tmp_path))
    assert parsed.get_stated_options() == job.get_stated_options()


def test_preview_offers_values_from_the_whole_file(server):
    content = b"group,converted\n" + b"control,0\n" * 5_000 + b"late,1\n"
    reply = server.get(server.upload({"sorted.csv": content}))
    assert '<option value="late">' in reply.body
    assert "5,001 rows, 2 columns" in reply.text


def test_unreadable_file_gets_a_message(server):
    url = server.upload({"broken.xlsx": b"PK\x03\x04 truncated"})
    assert "Could not read 'broken.xlsx'" in server.get(url).text
    assert server.get(f"{url}/result", QUERY).status == 422


@pytest.mark.parametrize(
    ("changes", "key", "expected"),
    [
        ({"variant": ""}, "variant", "Choose the column"),
        ({"metric.0.column": ""}, "metric.0.column", "Choose the column"),
        ({"metric.7.guardrail": "2"}, "metric.1.guardrail", "“Guardrail” requires a unit"),
        ({"time": "absent"}, "time", "in 'users.csv', for “Date column”"),
        ({"rule": "hdi", "max_loss": "1%"}, "max_loss", "which “Classic rule” replaces"),
        ({"independent_rows": "maybe"}, "independent_rows", "true or false"),
    ],
)
def test_analysis_error_is_beside_its_field(server, make_users, changes, key, expected):
    url = server.upload({"users.csv": make_users(A=100, B=200)}) + "/result"
    reply = server.get(url, QUERY | changes)
    assert reply.status == 422
    assert expected in reply.errors[key]


def test_no_value_of_any_field_causes_an_internal_error(server, make_users):
    url = server.upload({"users.csv": make_users(A=100, B=200)})
    for form_path, path, query in [(url, f"{url}/result", QUERY), ("/calculator",) * 2 + (TOTALS,)]:
        keys = sorted(list_field_keys(server.get(form_path)))
        for value in ("\0.json", "__false__", "-1e999", "é" * 300 + ".json"):
            assert server.get(path, query | dict.fromkeys(keys, value)).status == 422
        for key in keys:
            assert server.get(path, query | {key: "1"}).status in (200, 422), key


def test_command_and_call_reproduce_the_result(server, make_users, run_command, tmp_path):
    content = make_users(old=100, new=150)
    url, query = server.upload({"my users.csv": content}) + "/result", QUERY | {"control": "old"}
    command, code = map(html.unescape, re.findall("<code>([^<]*)", server.get(url, query).body)[:2])
    expected = json.loads(server.get(url, query | {"download": "json"}).body)["metrics"]
    (tmp_path / "my users.csv").write_bytes(content)
    assert run_command(*shlex.split(command)[1:], "--json").json["metrics"] == expected
    assert eval(code.splitlines()[1], {"bl": bl}).to_dict()["metrics"] == expected
    for extension in ("html", "csv", "json"):
        reply = server.get(url, query | {"download": extension})
        assert reply.headers["Content-Disposition"].endswith(f"my%20users-result.{extension}")
        assert str(server.temporary_directory) not in reply.body


def test_table_of_many_experiments(server):
    content = b"test,group,n,converted\nx,A,9000,450\nx,B,9000,600\ny,A,7000,350\ny,B,7000,360\n"
    url = server.upload({"tests.csv": content}) + "/result"
    query = QUERY | {"experiment": "test", "visitors": "n"}
    assert server.get(url, query | {"download": "csv"}).body.count("\n") == 5
    server.post_form(url, query, name="quarter")
    assert "1 to ship" in server.get("/experiments").text


def test_ten_concurrent_analyses_keep_their_own_data(server, make_users, get_observed):
    def analyze_users(count):
        url = server.upload({"users.csv": make_users(A=100, B=count)}) + "/result"
        return get_observed(server.get(url, QUERY | {"download": "json"}).body)["B"]

    counts = range(100, 200, 10)
    with ThreadPoolExecutor(len(counts)) as executor:
        assert list(executor.map(analyze_users, counts)) == [count / 2_000 for count in counts]


def test_calculator_equals_the_library(server):
    query = TOTALS | {"kind": "revenue", "variant.0.revenue": "27,000", "variant.1.revenue": "3e4"}
    reply = server.get("/calculator", query | {"order_cv": 1, "download": "json"})
    totals = {"A": bl.RevenueData(9000, 450, 27_000), "B": bl.RevenueData(9000, 570, 30_000)}
    assert json.loads(reply.body)["metrics"] == bl.compare(totals, order_cv=1).to_dict()["metrics"]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("variant.1.visitors", "", "Enter a number"),
        ("variant.1.visitors", "9.000", "Enter a total"),
        ("variant.1.visitors", "-5", "must be an integer"),
        ("variant.1.conversions", "500%", "Enter a total"),
        ("variant.1.conversions", "9001", "cannot exceed the 9,000 visitors"),
        ("variant.1.name", "A", "its own name"),
        ("max_loss", "1", "“Acceptable loss” requires a unit"),
    ],
)
def test_calculator_error_is_beside_its_field(server, key, value, expected):
    errors = server.get("/calculator", TOTALS | {key: value}).errors
    assert list(errors) == [key]
    assert expected in errors[key]


def test_oldest_draft_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "MAX_DRAFT_COUNT", 2)
    store, ids = drafts.DraftStore(tmp_path), []
    for _ in range(3):
        with store.create_draft() as draft:
            ids.append(draft.id)
        store.find_draft(ids[0])
    assert {path.name for path in tmp_path.iterdir()} == {ids[0], ids[2]}
    assert store.find_draft(ids[1]) is None


def test_pool_recovers_from_the_end_of_a_worker(tmp_path):
    pool = workers.WorkerPool(tmp_path)
    try:
        with pytest.raises(InputError, match="stopped unexpectedly"):
            workers.get_result(pool.submit("key", None, os._exit, 1))
        assert workers.get_result(pool.submit("key", tmp_path, os.getcwd)) == str(tmp_path)
    finally:
        pool.close()


def test_taken_port_gets_one_line(server, run_command):
    result = run_command(f"serve --port {server.port} --no-browser")
    assert result.status == 2
    assert re.fullmatch(r".*Cannot listen on port \d+.*--port 0\.\n", result.stderr)


def test_workers_end_with_a_killed_server(tmp_path):
    with Server(tmp_path) as server:
        server.get(server.upload({"a.csv": b"a\n1\n"}))
        server.process.kill()
        # The workers inherit standard output, so it ends only when all of them have exited.
        os.set_blocking(server.process.stdout.fileno(), False)
        wait_until(lambda: server.process.stdout.buffer.raw.read() == b"")
