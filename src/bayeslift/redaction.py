"""Removal of database passwords from text that is printed or stored."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from bayeslift.files import is_url

_MASK = "***"
_MIN_FRAGMENT_LENGTH = 4  # a shorter fragment is as likely to be an ordinary word or number

# `user:password@host`, with or without a valid scheme before it. A password can contain "@".
_USER_INFO = r"(?:(?<=[/\\])|(?<![^\s'\"=]))(?:[\w+]+:[/\\]+)?+[^\s:/\\'\"]*+:(?P<password>{}+)@"
_PARAMETER = r"(?:password|passwd|pwd|[?&;]\w*(?:secret|token))\s*=\s*(?P<password>{}+)"
_PATTERNS_IN_TEXT = [
    re.compile(_USER_INFO.format(r"\S")),
    re.compile(_PARAMETER.format(r"[^\s&;'\"]"), re.IGNORECASE),
]
_PATTERNS_IN_ARGUMENT = [
    re.compile(_USER_INFO.format("."), re.DOTALL),
    re.compile(_PARAMETER.format("[^&;]"), re.IGNORECASE),
]


def redact_source(source: str) -> str:
    """Return `source`, or a placeholder if it is a URL."""
    return "<database URL>" if is_url(source) else source


def redact_passwords(text: str, arguments: Iterable[str] = ()) -> str:
    """Return `text` with each password in it masked.

    Args:
        text: An error message or a traceback.
        arguments: What the user typed. A password in one of these is masked also where `text`
            quotes it apart from its URL, percent-decoded, or split at a URL delimiter.
    """
    passwords = {
        match["password"]
        for argument in arguments
        for pattern in _PATTERNS_IN_ARGUMENT
        for match in pattern.finditer(argument)
    }
    spellings = {
        spelling
        for password in passwords
        for spelling in (password, unquote(password), repr(password)[1:-1])
    }
    fragments = {part for password in spellings for part in re.split(r"[\s/\\@:?#,=]", password)}
    for secret in sorted(spellings | fragments, key=len, reverse=True):
        if len(secret) >= _MIN_FRAGMENT_LENGTH:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _MASK, text)
    for pattern in _PATTERNS_IN_TEXT:
        text = pattern.sub(_mask_password, text)
    return text


def _mask_password(match: re.Match[str]) -> str:
    start, end = (index - match.start() for index in match.span("password"))
    return match[0][:start] + _MASK + match[0][end:]
