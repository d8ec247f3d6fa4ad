"""What is printed and written once an experiment has been evaluated."""

from bayeslift.messages import Option
from bayeslift.spec.declaration import (
    Spec,
    declare_option,
    declare_switch,
    parse_choice,
    parse_text,
)

DECISIONS = ("ship", "keep_control", "keep_running", "invalid")


def _parse_decisions(value: object, option: Option) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else parse_text(value, option).split(",")
    return tuple(parse_choice(str(name).strip(), option, DECISIONS) for name in names)


class OutputSpec(Spec):
    """The outputs of the command. None of them changes a result."""

    json: bool = declare_switch("print JSON instead of the table")
    history: bool = declare_switch("also print the days and the classic rules")
    recommend_split: bool = declare_switch("also give each variant's share of tomorrow's traffic")
    try_prior: tuple[str, ...] = declare_option(
        "PRIOR", "show the decision under this prior too", parse_text, is_repeatable=True
    )
    report: str | None = declare_option(
        "FILE.html", "also write the report", parse_text, is_path=True
    )
    markdown: str | None = declare_option(
        "FILE.md", "also write Markdown", parse_text, is_path=True
    )
    csv: str | None = declare_option(
        "FILE.csv", "also write the figures as CSV", parse_text, is_path=True
    )
    fail_on: tuple[str, ...] | None = declare_option(
        "DECISION,...", f"exit with status 3 on: {', '.join(DECISIONS)}", _parse_decisions
    )

    @property
    def paths(self) -> tuple[str, ...]:
        """The files to write."""
        return tuple(path for path in (self.report, self.markdown, self.csv) if path is not None)
