"""Access control for every request, and the security headers of every response."""

import hmac
from typing import NamedTuple
from urllib.parse import quote, urlencode

from flask import abort, redirect, request
from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from werkzeug import Response
from werkzeug.http import parse_cookie

HOST = "127.0.0.1"

_STATIC_ENDPOINTS = ("static", "report_stylesheet")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin header is "null"
    "X-Content-Type-Options": "nosniff",
}


class AccessPolicy(NamedTuple):
    """Admits the requests of a browser that has opened the URL with `token`."""

    token: str
    port: int

    def check_request(self) -> Response | None:
        """Abort an unauthorised request. Exchange a token in the URL for a cookie."""
        # Werkzeug omits port 80 from `request.host`, as browsers do.
        suffix = "" if self.port == 80 else f":{self.port}"
        if "Host" not in request.headers or request.host not in (
            HOST + suffix,
            "localhost" + suffix,
        ):
            abort(403, f"This server answers only at http://{HOST}{suffix}/.")
        is_read_only = request.method in ("GET", "HEAD")
        if request.origin != f"http://{request.host}" and (request.origin or not is_read_only):
            abort(403, "The request came from another site, and was refused.")
        if request.endpoint in _STATIC_ENDPOINTS:  # the error page needs its styles
            return None
        if is_read_only and self._matches_token(request.args.get("token")):
            return self._exchange_token()
        if not self.has_cookie(request.headers.get("Cookie")):
            abort(
                403,
                "Open the link that “bayeslift serve” printed when it started. The link is new "
                "each time that it starts. Then return to this page, and reload it.",
            )
        return None

    def has_cookie(self, cookie_header: str | None) -> bool:
        """Return whether the Cookie header of a request has the token."""
        return self._matches_token(parse_cookie(cookie_header).get(self._cookie_name))

    @property
    def _cookie_name(self) -> str:
        return f"bayeslift_{self.port}"  # all ports of a host share their cookies

    def _matches_token(self, candidate: str | None) -> bool:
        return hmac.compare_digest((candidate or "").encode(), self.token.encode())

    def _exchange_token(self) -> Response:
        query = urlencode([item for item in request.args.items(multi=True) if item[0] != "token"])
        response = redirect(f"/{quote(request.path.lstrip('/'))}?{query}".removesuffix("?"), 303)
        response.set_cookie(self._cookie_name, self.token, httponly=True, samesite="Lax")
        return response


class _NullBuffer(OverflowableBuffer):
    def append(self, data: bytes) -> None:
        """Discard `data`."""


def build_channel_class(policy: AccessPolicy) -> type[HTTPChannel]:
    """Return Waitress's class of connections, changed to discard the body of an unknown client.

    Waitress stores a whole body before the application runs, so any local process could otherwise
    fill the disk. The application still answers such a request, with status 403.
    """

    class Parser(HTTPRequestParser):
        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if self.body_rcv is not None and not policy.has_cookie(self.headers.get("COOKIE")):
                self.body_rcv.buf = _NullBuffer(self.adj.inbuf_overflow)

    class Channel(HTTPChannel):
        parser_class = Parser

    return Channel


def add_security_headers(response: Response) -> Response:
    """Return `response` with the content security policy, and excluded from the disk cache."""
    response.headers.update(_HEADERS)
    if request.endpoint not in _STATIC_ENDPOINTS:
        response.headers["Cache-Control"] = "no-store"
    return response
