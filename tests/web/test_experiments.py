"""Saving, listing and refreshing experiments."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from bayeslift.errors import InputError
from bayeslift.spec.job import JobSpec
from bayeslift.web import workspace

QUERY = {"variant": "group", "metric.0.column": "converted"}
OPTIONS = 'variant = "group"\nmetrics = ["converted"]\n'


@pytest.fixture
def save_users(server, make_users):
    def save_users(name, counts, **fields):
        url = server.upload({"users.csv": make_users(**counts)}) + "/result"
        return server.post_form(url, QUERY, name=name, **fields)

    return save_users


@pytest.fixture
def get_saved_rate(server, get_observed):
    return lambda name: get_observed(server.get(f"/experiments/{name}?download=json").body)["B"]


def test_saved_file_gives_the_same_result_to_the_command(server, make_users, run_command, tmp_path):
    url = server.upload({"my users.csv": make_users(old=100, new=150)}) + "/result"
    query = QUERY | {"control": "old", "prior": "lift:20%", "split": "50,50", "max_loss": "1%"}
    expected = json.loads(server.get(url, query | {"download": "json"}).body)
    assert server.post_form(url, query, name="Käse & [1]").location.startswith("/experiments?")

    moved_directory = shutil.copytree(server.directory, tmp_path / "moved")
    actual = run_command("analyze", "--config", moved_directory / "Käse & [1].toml", "--json").json
    assert (actual["metrics"], actual["verdict"]) == (expected["metrics"], expected["verdict"])
    assert expected["verdict"]["headline"] in server.get("/experiments").text


def test_taken_name_is_replaced_only_when_confirmed(server, save_users, get_saved_rate):
    assert save_users("banner", {"A": 100, "B": 150}).status == 303
    for name, fields in [("banner", {}), ("BANNER", {}), ("banner", {"replace": "another"})]:
        assert "already saved" in save_users(name, {"A": 100, "B": 50}, **fields).errors["name"]
    assert get_saved_rate("banner") == 0.075
    assert save_users("banner", {"A": 100, "B": 50}, replace="banner").status == 303
    assert get_saved_rate("banner") == 0.025
    assert len(list(server.directory.rglob("*.csv"))) == 1


def test_replacement_keeps_data_that_another_file_reads(server, save_users, get_saved_rate):
    save_users("banner", {"A": 100, "B": 150})
    shutil.copy(server.directory / "banner.toml", server.directory / "copy.toml")
    save_users("banner", {"A": 100, "B": 50}, replace="banner")
    assert (get_saved_rate("banner"), get_saved_rate("copy")) == (0.025, 0.075)


def test_one_of_concurrent_saves_gets_the_name(server, make_users):
    url = server.upload({"users.csv": make_users(A=100, B=200)}) + "/result"
    with ThreadPoolExecutor(4) as executor:
        replies = executor.map(lambda _: server.post_form(url, QUERY, name="race"), range(4))
    assert sorted(reply.status for reply in replies) == [303, 422, 422, 422]
    assert len(list(server.directory.rglob("*.csv"))) == 1


@pytest.mark.parametrize("name", ["existing", "new"])
def test_failed_save_changes_nothing(tmp_path, monkeypatch, name):
    (tmp_path / "users.csv").write_text("group,converted\n")
    job = JobSpec.from_options({"data": "users.csv", "variant": "group", "metrics": "converted"})
    store = workspace.Workspace.create(tmp_path / "experiments")
    store.save_experiment("existing", job, tmp_path, allows_replacement=False)

    def read_tree():
        return {path: path.is_file() and path.read_bytes() for path in store.root.rglob("*")}

    def fail_to_write(*arguments):
        raise OSError(28, "No space left on device")

    expected = read_tree()
    monkeypatch.setattr(workspace, "write_text", fail_to_write)
    with pytest.raises(InputError, match="No space left"):
        store.save_experiment(name, job, tmp_path, allows_replacement=True)
    assert read_tree() == expected


def test_list_puts_attention_first_and_survives_corrupt_files(server, save_users):
    save_users("a running", {"A": 100, "B": 105})
    save_users("b winner", {"A": 100, "B": 200})
    (server.directory / "totals.csv").write_text("group,n,converted\nA,9000,450\nB,7000,350\n")
    files = {
        "c mismatch": OPTIONS.encode() + b'data = "totals.csv"\nvisitors = "n"',
        "d binary": b"\xff\xfe\x00",
        "e truncated": b'data = ["tot',
        "f missing": OPTIONS.encode() + b'data = "absent.csv"',
        "g mistyped": b"data = 7\nmetrics = [[1]]",
        "h empty": b"",
        "shared": b"min_days = 14",
    }
    for name, content in files.items():
        (server.directory / f"{name}.toml").write_bytes(content)
    reply = server.get("/experiments")
    rows = re.findall(r'class="badge [^>]*>([^<]*).*?<bdi>([^<]*)', reply.body, re.DOTALL)
    assert [(name[0], badge) for badge, name in rows] == [
        ("c", "invalid"),
        *((letter, "error") for letter in "defgh"),
        ("b", "ship"),
        ("a", "keep running"),
    ]
    assert "name no data: shared.toml" in reply.text


def test_refresh_replaces_the_data_only_when_confirmed(server, make_users, get_saved_rate):
    definition = f'# A comment\n{OPTIONS}data = "users.csv"\nreport = "daily.html"\n'
    (server.directory / "banner.toml").write_text(definition)
    (server.directory / "users.csv").write_bytes(make_users(A=100, B=105))

    def upload_export(content):
        parts = [("action", None, b"refresh"), ("file.0", "export (2).csv", content)]
        return server.post_parts("/experiments/banner", parts).location

    unusable_url = upload_export(b"other,columns\n1,2\n")
    assert "no column 'group'" in server.get(unusable_url).errors["variant"]
    assert server.post_form(unusable_url, action="refresh").status == 422
    url = upload_export(make_users(A=100, B=200))
    assert "Replace the saved data" in server.get(url).text
    assert get_saved_rate("banner") == 0.0525

    assert server.post_form(url, action="refresh").status == 303
    assert get_saved_rate("banner") == 0.1
    assert (server.directory / "banner.toml").read_text() == definition


def test_refresh_with_other_settings_is_an_ordinary_save(server, save_users, make_users):
    save_users("banner", {"A": 100, "B": 105})
    parts = [("action", None, b"refresh"), ("file.0", "new.csv", make_users(A=100, B=200))]
    url = server.post_parts("/experiments/banner", parts).location + "&control=B"
    assert "Replace the saved data" not in server.get(url).text
    assert "already saved" in server.post_form(url, action="refresh").errors["name"]
