import json
import os
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("thorough", deadline=None, max_examples=500, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """The output of a successful command, parsed as strict JSON."""
        assert self.status == 0, self.stderr
        return json.loads(self.stdout, parse_constant=lambda name: pytest.fail(f"JSON has {name}"))


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Run the command in an empty directory. Pass one command line, or several arguments."""
    from bayeslift.cli import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        arguments = shlex.split(arguments[0]) if len(arguments) == 1 else list(map(str, arguments))
        status = main(arguments)
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def shared_directory():
    """Public data and reference values, kept beside the checkout because of their licences."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the directory of public data is absent")
    return directory


@pytest.fixture(scope="session")
def require_dependency():
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it in CI."""

    def require_dependency(dependency, name):
        if not dependency:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is absent")
        return dependency

    return require_dependency
