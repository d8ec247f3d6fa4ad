"""A `bayeslift serve` process on 127.0.0.1, and an HTTP client of it, for tests and benchmarks."""

import html
import http.client
import os
import re
import subprocess
import sys
import time
from http.cookies import SimpleCookie
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

HOST = "127.0.0.1"
BOUNDARY = "bayeslift-test-boundary"
MULTIPART_TYPE = f"multipart/form-data; boundary={BOUNDARY}"
TIMEOUT_SECONDS = 60


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: str

    @property
    def location(self):
        assert self.status == 303, self.text
        return self.headers["Location"]

    @property
    def text(self):
        """The visible text."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.body)).split())

    @property
    def errors(self):
        """The message beside each invalid field, by the field's key."""
        matches = re.findall(r'<p class="error" id="([^"]*)-error"[^>]*>([^<]+)', self.body)
        return {key: html.unescape(message) for key, message in matches}


def encode_multipart(parts):
    """Return the body that has `parts`, each a field's name, a file name or None, and bytes."""
    chunks = []
    for field_name, file_name, content in parts:
        file_parameter = "" if file_name is None else f'; filename="{file_name}"'
        disposition = f'Content-Disposition: form-data; name="{field_name}"{file_parameter}'
        chunks += [f"--{BOUNDARY}\r\n{disposition}\r\n\r\n".encode(), content, b"\r\n"]
    return b"".join([*chunks, f"--{BOUNDARY}--\r\n".encode()])


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, "the condition was not met before the timeout"
        time.sleep(0.05)


class Server:
    """Serves `root / "experiments"`, and keeps its temporary files in `root / "tmp"`."""

    def __init__(self, root, *arguments):
        self.directory, self.temporary_directory = root / "experiments", root / "tmp"
        self.temporary_directory.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "bayeslift",
                "serve",
                self.directory,
                "--no-browser",
                *arguments,
            ],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(self.temporary_directory)},
        )
        self.printed_url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.port, self.token = urlsplit(self.printed_url).port, self.printed_url.split("=")[1]
        self.origin, self.cookie = f"http://{HOST}:{self.port}", None
        reply = self.get(f"/?token={self.token}")
        (morsel,) = SimpleCookie(reply.headers["Set-Cookie"]).values()
        self.cookie = f"{morsel.key}={morsel.value}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.communicate(timeout=TIMEOUT_SECONDS)

    def connect(self):
        return http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)

    def send(self, method, path, body=None, **headers):
        """Return the reply to one request. A header whose value is None is omitted."""
        defaults = {"Cookie": self.cookie, "Origin": self.origin if method == "POST" else None}
        headers = {k.replace("_", "-"): v for k, v in (defaults | headers).items() if v is not None}
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, query=None):
        """Return the page at `path`, once it no longer shows progress."""
        url = path + (f"?{urlencode(query, doseq=True)}" if query else "")
        while (reply := self.send("GET", url)).status == 202:
            pass
        return reply

    def post_form(self, path, query=None, **fields):
        url = path + (f"?{urlencode(query, doseq=True)}" if query else "")
        content_type = "application/x-www-form-urlencoded"
        return self.send("POST", url, urlencode(fields), Content_Type=content_type)

    def post_parts(self, path, parts):
        return self.send("POST", path, encode_multipart(parts), Content_Type=MULTIPART_TYPE)

    def upload(self, files):
        """Upload a mapping from file name to bytes, and return the path of the form."""
        parts = [("files", name, content) for name, content in files.items()]
        return self.post_parts("/analyses", parts).location

    def list_temporary_files(self):
        return {path for path in self.temporary_directory.rglob("*") if path.is_file()}
