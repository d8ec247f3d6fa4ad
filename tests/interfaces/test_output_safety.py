"""No output replaces an input or a read-only file, and no error shows a password."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

import bayeslift as bl
from bayeslift import cli
from bayeslift.files import open_replacement

OPTIONS = "--variant variant --metric converted"


@pytest.fixture
def inputs(users):
    Path("export/day=1").mkdir(parents=True)
    users.write_csv("export/day=1/part.csv")
    users.select("user", "converted").write_csv("orders.csv")
    os.link("users.csv", "hard.csv")
    Path("symbolic.csv").symlink_to("users.csv")
    Path("linked").symlink_to("export")
    Path("history.csv").write_text("lift,se\n2%,1%\n-1%,2%\n4%,1.5%\n")
    bl.LiftPrior.within("10%").save("prior.json")
    Path("team.toml").write_text('metrics = [{name = "c", column = "x", prior = "prior.json"}]')
    Path("job.toml").write_text('include = "team.toml"\ndata = "users.csv"')
    Path("self.toml").write_text('data = "users.csv"\ncsv = "./users.csv"')
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE users (variant, converted)")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command_line",
    [
        f"analyze users.csv {OPTIONS} --csv ./users.csv",
        f"analyze users.csv {OPTIONS} --csv hard.csv",
        f"analyze users.csv {OPTIONS} --report symbolic.csv",
        f"analyze symbolic.csv {OPTIONS} --markdown users.csv",
        f"analyze export {OPTIONS} --csv export/day=1/part.csv",
        f"analyze linked {OPTIONS} --csv export/day=1/part.csv",
        f"analyze 'use*.csv' {OPTIONS} --csv users.csv",
        f"analyze users.csv --events 'ord*.csv' --unit user {OPTIONS} --csv orders.csv",
        f"analyze sqlite://shop.db --table users {OPTIONS} --csv shop.db",
        f"analyze --config job.toml {OPTIONS} --csv users.csv",
        f"analyze --config job.toml {OPTIONS} --markdown job.toml",
        f"analyze --config job.toml {OPTIONS} --markdown team.toml",
        f"analyze --config job.toml {OPTIONS} --markdown prior.json",
        f"analyze --config self.toml {OPTIONS}",
        f"analyze users.csv {OPTIONS} --metric-prior prior.json --csv prior.json",
        f"analyze users.csv {OPTIONS} --csv new.txt --markdown ./new.txt",
        "compare A=1/9 B=2/9 --prior prior.json --csv prior.json",
        "compare A=1/9 B=2/9 --try-prior prior.json --report prior.json",
        "prior 'hist*.csv' --out history.csv",
    ],
)
def test_output_never_replaces_input(run_command, inputs, command_line):
    expected = read_all_files()
    status, _, stderr = run_command(command_line)
    assert status == 2
    assert "would replace" in stderr
    assert read_all_files() == expected


@pytest.mark.skipif(not Path("/dev/stdin").exists(), reason="standard input has no path here")
def test_output_never_replaces_redirected_stdin(users):
    command = [sys.executable, "-m", "bayeslift", "analyze", "-", *OPTIONS.split()]
    with Path("users.csv").open() as stdin:
        process = subprocess.run([*command, "--csv=users.csv"], stdin=stdin, capture_output=True)
    assert b"would replace" in process.stderr
    assert Path("users.csv").read_text() == users.write_csv()


@pytest.mark.parametrize(
    "command_line", ["compare A=1/9 B=2/9 --csv", "simulate --baseline 5% --daily 9 --out"]
)
def test_read_only_file_is_not_replaced(run_command, command_line):
    Path("kept.csv").write_text("kept")
    Path("kept.csv").chmod(0o444)
    status, _, stderr = run_command(f"{command_line} kept.csv")
    assert (status, Path("kept.csv").read_text()) == (2, "kept")
    assert "read-only" in stderr


def test_existing_output_is_replaced_with_its_permissions(run_command):
    Path("out.csv").write_text("old")
    Path("out.csv").chmod(0o600)
    assert run_command("compare A=1/9 B=2/9 --csv out.csv").status == 0
    assert "conversion" in Path("out.csv").read_text()
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_failed_write_leaves_old_file(tmp_path):
    def write_and_fail():
        with open_replacement(tmp_path / "out.csv") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@localhost/shop",
        "postgresql://ann:hunter2@x/y@localhost/shop",
        "postgresql://ann:my hunter2\\'s@localhost/shop",
        "postgresql:/ann:hunter2@localhost/shop",
        "postgresql//ann:hunter2@localhost/shop",
        "ann:hunter2@localhost/shop",
        "postgresql://localhost/shop?user=ann&password=hunter2",
        "host=localhost password=hunter2",
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        "URL",
        "--URL",
        "compare URL B=1/9",
        "compare A=1/9 B=1/9 --control URL",
        "compare A=1/9 B=1/9 --prior URL",
        "compare A=1/9 B=1/9 --split URL",
        "compare A=1/9 B=1/9 --csv absent/URL",
        "analyze --config URL",
        "analyze --database=URL",
        "analyze users.csv --variant URL --metric converted",
        "analyze users.csv --variant variant --metric URL",
        "plan URL",
    ],
)
def test_error_never_shows_password(run_command, template, url):
    # No template has the URL where it would be opened, so nothing is connected to.
    Path("users.csv").write_text("variant,converted\nA,0\nB,1\n")
    arguments = [argument.replace("URL", url) for argument in template.split()]
    status, stdout, stderr = run_command(*arguments, "--json")
    assert status == 2
    assert json.loads(stdout)["error"]["message"] in stderr
    assert "hunter2" not in (stdout + stderr).lower()


def test_bug_is_not_reported_as_bad_input(run_command, monkeypatch, capsys):
    url = "postgresql://ann:hunter2@localhost/shop"

    def fail(*arguments):
        raise RuntimeError(f"no driver for {url}, with password hunter2")

    monkeypatch.setattr("bayeslift.cli.handlers.run_invocation", fail)
    monkeypatch.setattr(sys, "argv", ["bayeslift", "analyze", url])
    monkeypatch.setattr(cli, "gc", Mock())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert cli.run_program() == 1
    stderr = capsys.readouterr().err
    assert "RuntimeError" in stderr
    assert "this is a bug" in stderr
    assert "hunter2" not in stderr
