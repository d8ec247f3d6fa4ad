"""The guards of a server that these tests start, against files that they create."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest
from waitress.adjustments import Adjustments
from web_server import BOUNDARY, MULTIPART_TYPE, encode_multipart, wait_until

import bayeslift as bl
from bayeslift.web.security import AccessPolicy, build_channel_class

QUERY = {"variant": "group", "metric.0.column": "converted"}
OPTIONS = 'variant = "group"\nmetrics = ["converted"]\n'
PAGES = ["/", "/calculator", "/planner", "/experiments"]


@pytest.fixture
def outside_directory(server, make_users):
    """A sibling of the served directory whose name starts like it, with valid inputs."""
    directory = server.directory.with_name(server.directory.name + "-private")
    directory.mkdir(exist_ok=True)
    (directory / "users.csv").write_bytes(make_users(control=100, hidden_name=200))
    (directory / "shared.toml").write_text('control = "hidden_name"\n')
    bl.LiftPrior.within("10%").save(directory / "prior.json")
    return directory


@pytest.mark.parametrize("path", PAGES)
def test_pages_require_the_token(server, path):
    assert server.send("GET", path, Cookie=None).status == 403
    assert server.send("GET", path, Cookie=server.cookie + "x").status == 403
    assert server.send("GET", f"{path}?token=wrong%C3%A9", Cookie=None).status == 403
    assert server.send("GET", path).status == 200


def test_token_moves_from_the_url_to_a_cookie(server):
    reply = server.send("GET", f"/planner?daily=5&token={server.token}", Cookie=None)
    assert reply.location == "/planner?daily=5"
    assert re.search("HttpOnly.*SameSite=Lax", reply.headers["Set-Cookie"])
    assert server.printed_url.startswith("http://127.0.0.1:")
    assert all(server.token not in server.get(path).body for path in PAGES)


@pytest.mark.parametrize(("cookie", "expected_size"), [("bayeslift_1=secret", 5), ("other=1", 0)])
@pytest.mark.parametrize(
    ("header", "body"),
    [("Content-Length: 5", b"hello"), ("Transfer-Encoding: chunked", b"5\r\nhello\r\n0\r\n\r\n")],
)
def test_body_is_stored_only_with_the_token(cookie, expected_size, header, body):
    parser = build_channel_class(AccessPolicy("secret", 1)).parser_class(Adjustments())
    lines = ["POST / HTTP/1.1", "Host: localhost:1", f"Cookie: {cookie}", header, "", ""]
    parser.received("\r\n".join(lines).encode())
    parser.received(body)
    assert (parser.completed, parser.error) == (True, None)
    assert len(parser.get_body_stream().read()) == expected_size


def test_upload_without_the_token_is_refused(server):
    body = encode_multipart([("files", "users.csv", b"x" * 2_000_000)])
    reply = server.send("POST", "/analyses", body, Cookie=None, Content_Type=MULTIPART_TYPE)
    assert (reply.status, "Open the link" in reply.text) == (403, True)


def test_host_must_be_this_server(server):
    for host in (f"example.invalid:{server.port}", "127.0.0.1:1", "127.0.0.1"):
        reply = server.send("GET", f"/?token={server.token}", Host=host)
        assert (reply.status, reply.headers["Set-Cookie"]) == (403, None)
    assert server.send("GET", "/", Host=f"localhost:{server.port}").status == 200


@pytest.mark.parametrize("origin", [None, "null", "http://example.invalid", "http://127.0.0.1:1"])
def test_post_requires_the_own_origin(server, origin):
    earlier_files = server.list_temporary_files()
    assert server.send("POST", "/analyses/sample", Origin=origin).status == 403
    assert server.list_temporary_files() == earlier_files


def test_every_response_has_a_strict_policy(server):
    for path in [*PAGES, "/absent", "/calculator?variant.0.visitors=x", "/static/app.js"]:
        headers = server.get(path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|data:|http", headers["Content-Security-Policy"])
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_oversized_upload_is_refused_before_its_body(server):
    reply = server.send("POST", "/analyses", Content_Length="8000001", Content_Type=MULTIPART_TYPE)
    assert reply.status == 413
    assert "up to 8 MB" in server.get("/").text


def test_incomplete_uploads_leave_no_file(server):
    earlier_files = server.list_temporary_files()
    body = encode_multipart([("files", "a.csv", b"a,b\n" * 500_000)])
    with closing(server.connect()) as connection:
        headers = {"Cookie": server.cookie, "Origin": server.origin, "Content-Type": MULTIPART_TYPE}
        connection.request("POST", "/analyses", body[:-9], headers | {"Content-Length": len(body)})
    truncated_body = body.removesuffix(f"--{BOUNDARY}--\r\n".encode())
    assert (
        server.send("POST", "/analyses", truncated_body, Content_Type=MULTIPART_TYPE).status == 422
    )
    reply = server.post_parts("/analyses", [("files", "a.csv", b"a\n1\n"), ("files", "b.csv", b"")])
    assert "'b.csv' is empty" in reply.errors["upload"]
    wait_until(lambda: server.list_temporary_files() == earlier_files)


def test_uploaded_names_stay_in_their_directory(server):
    earlier_files = server.list_temporary_files()
    names = [
        "../../up.csv",
        "/absolute/UP.csv",
        "-",
        "~",
        "a:b*.csv",
        "con.csv",
        "é" * 200 + ".csv",
    ]
    server.upload(dict.fromkeys(names, b"a\n1\n"))
    paths = server.list_temporary_files() - earlier_files
    assert len({path.parent for path in paths}) == 1
    assert {path.name for path in paths} == {
        *("up.csv", "UP (2).csv", "data", "data (2)", "a_b_.csv", "_con.csv", "é" * 98 + ".csv")
    }


def test_query_names_no_source(server, make_users, outside_directory, get_observed):
    url = server.upload({"users.csv": make_users(A=100, B=200)}) + "/result"
    outside_path, report_path = outside_directory / "users.csv", outside_directory / "report.html"
    ignored = {"data": outside_path, "table": "users", "report": report_path, "download": "json"}
    assert get_observed(server.get(url, QUERY | ignored).body) == {"A": 0.05, "B": 0.1}
    assert not report_path.exists()
    for source in (outside_path, f"sqlite://{outside_directory}/users.db"):
        assert "uploaded files" in server.get(url, QUERY | {"events": source}).errors["events"]


def test_prior_files_are_confined(server, make_users, outside_directory):
    url = server.upload({"users.csv": make_users(A=100, B=200)}) + "/result"
    totals = {f"variant.{i}.{name}": 9 for i in (0, 1) for name in ("visitors", "conversions")}
    for prior in (outside_directory / "prior.json", f"../{outside_directory.name}/prior.json"):
        for path, query, key in [
            (url, QUERY, "prior"),
            (url, QUERY, "metric.0.prior"),
            ("/calculator", totals, "prior"),
            ("/planner", {"baseline": "5%", "daily": 100}, "prior"),
        ]:
            assert "outside the directory" in server.get(path, query | {key: prior}).errors[key]
    bl.LiftPrior.within("10%").save(server.directory / "prior.json")
    assert server.get(url, QUERY | {"prior": "prior.json"}).status == 200


@pytest.mark.parametrize(
    "lines",
    [
        'data = "{absolute}/users.csv"',
        'data = "{relative}/users.csv"',
        'data = "{relative}/*.csv"',
        'data = "link.csv"',
        'data = "lin*.csv"',
        'data = "."',
        'data = [["{relative}/users.csv"]]',
        'data = {{A = "own.csv", B = "{relative}/users.csv"}}',
        'data = "own.csv"\nevents = "{relative}/users.csv"',
        'data = "own.csv"\nprior = "{relative}/prior.json"',
        'data = "own.csv"\ntry_prior = ["{relative}/prior.json"]',
        'data = "own.csv"\ninclude = ["{relative}/shared.toml"]',
        'data = "own.csv"\ninclude = ["parts/nested.toml"]',
        'include = ["parts/data.toml"]',
    ],
)
def test_saved_files_name_no_outside_path(server, make_users, outside_directory, lines):
    directory, relative = server.directory, f"../{outside_directory.name}"
    (directory / "own.csv").write_bytes(make_users(A=100, B=200))
    (directory / "link.csv").symlink_to(outside_directory / "users.csv")
    (directory / "parts").mkdir()
    (directory / "parts/nested.toml").write_text(f'include = ["../{relative}/shared.toml"]')
    (directory / "parts/data.toml").write_text(f'data = "../{relative}/users.csv"')
    text = OPTIONS + lines.format(absolute=outside_directory, relative=relative)
    (directory / "test.toml").write_text(text)
    for reply in (
        server.get("/experiments"),
        server.get("/experiments/test", {"download": "json"}),
        server.post_form("/experiments/test"),
    ):
        assert "outside the directory" in reply.text
        assert "hidden_name" not in reply.body


@pytest.mark.parametrize("is_included", [False, True])
def test_saved_files_name_no_database(server, is_included):
    with closing(sqlite3.connect(server.directory / "users.db")) as connection:
        connection.execute('CREATE TABLE users ("group", converted)')
    url = f"sqlite://{server.directory}/users.db?password=hidden_word"
    source = f'data = {json.dumps(url)}\ntable = "users"\n'
    (server.directory / "source.toml").write_text(source)
    text = OPTIONS + ('include = ["source.toml"]' if is_included else source)
    (server.directory / "test.toml").write_text(text)
    for path in ("/experiments", "/experiments/test"):
        reply = server.get(path)
        assert "reads only files" in reply.text
        assert "hidden_word" not in reply.body


def test_saved_files_name_no_stream(server):
    os.mkfifo(server.directory / "pipe.csv")
    os.mkfifo(server.directory / "piped.toml")
    (server.directory / "input.toml").write_text(OPTIONS + 'data = "-"')
    (server.directory / "pipe.toml").write_text(OPTIONS + 'data = "pipe.csv"')
    text = server.get("/experiments").text
    assert (text.count("not a regular file"), text.count("reads only files")) == (2, 1)


def test_saved_files_write_no_output(server, make_users, outside_directory):
    (server.directory / "own.csv").write_bytes(make_users(A=100, B=200))
    outputs = f'data = "own.csv"\nreport = "{outside_directory}/out.html"\ncsv = "out.csv"'
    (server.directory / "test.toml").write_text(OPTIONS + outputs)
    assert "Ship B" in server.get("/experiments/test").text
    assert not list(server.directory.parent.rglob("out.*"))


def test_experiment_names_are_no_paths(server, make_users, outside_directory):
    url = server.upload({"users.csv": make_users(A=100, B=200)}) + "/result"
    for name in ("../escaped", "a/b", "a\\b", ".hidden", "", "a\0b", "x" * 300):
        assert "Give a name" in server.post_form(url, QUERY, name=name).errors["name"]
    assert not list(server.directory.iterdir())
    assert server.get(f"/experiments/..%2F{outside_directory.name}%2Fshared").status == 404
