"""Where the data is. Results do not keep this spec, since it can hold frames and passwords."""

from bayeslift.messages import Option
from bayeslift.spec.declaration import Spec, declare_option, parse_text


def _accept_source(value: object, option: Option) -> object:
    """Return `value`: only a reader can tell whether it is a table."""
    return value


class SourceSpec(Spec):
    """The tables to read. Each is a path, a glob, a frame, or a mapping from variant to those."""

    data: tuple[object, ...] = declare_option(
        "DATA",
        "files, directories, globs, - for standard input, or a database URL",
        _accept_source,
        is_repeatable=True,
        is_path=True,
    )
    events: tuple[object, ...] = declare_option(
        "DATA",
        "a table of events or orders that holds metrics",
        _accept_source,
        is_repeatable=True,
        is_path=True,
    )
    table: str | None = declare_option("NAME", "in a database: a table or a SELECT", parse_text)
    sheet: str | None = declare_option("NAME", "in a workbook: the sheet to read", parse_text)
