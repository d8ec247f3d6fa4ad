import json

import pytest
from web_server import Server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web"), "--max-upload", "8") as server:
        yield server


@pytest.fixture
def server(shared_server):
    """The shared server, whose directory is emptied after each test."""
    yield shared_server
    for path in sorted(shared_server.directory.rglob("*"), reverse=True):
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()


@pytest.fixture(scope="session")
def make_users():
    """Return a CSV with 2,000 users in each variant, of whom exactly `counts` converted."""

    def make_users(**counts):
        rows = [
            f"{variant},{int(index < count)}\n"
            for index in range(2_000)
            for variant, count in counts.items()
        ]
        return "".join(["group,converted\n", *rows]).encode()

    return make_users


@pytest.fixture(scope="session")
def get_observed():
    """Return each variant's observed value of the first metric, from the text of a JSON result."""

    def get_observed(text):
        variants = json.loads(text)["metrics"][0]["variants"]
        return {variant["name"]: variant["observed"] for variant in variants}

    return get_observed
