"""`ReportDocument`: what every output says, before any of them adds its markup.

Text may be a `Message` or hold a user's names, so renderers pass it through `format_text`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from bayeslift.messages import OptionSpeller, spell_keyword, spell_message

if TYPE_CHECKING:
    from bayeslift.report.charts.model import Chart

Tone = Literal["positive", "negative", "caution", "informative", "neutral"]

# Control characters and direction overrides in a user's text must not act on the output.
_UNPRINTABLE_ESCAPES = {
    code: ascii(chr(code))[1:-1]
    for code in (*range(32), *range(127, 160), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
}


def make_printable(text: str) -> str:
    """Return `text` with its control characters and direction overrides escaped."""
    return text if text.isprintable() else text.translate(_UNPRINTABLE_ESCAPES)


class Badge(NamedTuple):
    """A short state, such as "blocked".

    Attributes:
        label: The state, which must be clear without colour.
        tone: Its colour.
        highlights_row: Whether a table row with this badge gets that colour too.
    """

    label: str
    tone: Tone = "neutral"
    highlights_row: bool = True


class Paragraph(NamedTuple):
    """Sentences that every output shows."""

    text: str


class Explanation(NamedTuple):
    """A definition of the terms nearby, which only the page has room for."""

    text: str


class Note(NamedTuple):
    """A remark or a check's message, led by its state."""

    text: str
    badge: Badge | None = None


class Command(NamedTuple):
    """Text to run, which is never wrapped."""

    text: str


class Bar(NamedTuple):
    """An interval around `center`, drawn in a table row on the page."""

    center: float
    low: float
    high: float


class Row(NamedTuple):
    """A table row, whose first cell names it.

    Attributes:
        cells: One for each header. A cell may be empty.
        badge: The row's state, shown after its name.
        bar: Its interval on the table's `BarScale`.
        colour_index: The variant whose colour the row has.
        is_indented: Whether the row is a part of the one before it.
    """

    cells: Sequence[str]
    badge: Badge | None = None
    bar: Bar | None = None
    colour_index: int | None = None
    is_indented: bool = False


class Guide(NamedTuple):
    """A dashed reference line, such as a guardrail's tolerance."""

    value: float
    label: str


class BarScale(NamedTuple):
    """How the page plots the bars of a table.

    Attributes:
        after_column: The index of the column that the plot follows.
        is_percent: Whether values are fractions to show as percentages.
        is_magnitude: Whether each bar is filled from 0, as opposed to an interval of a change.
        guides: Reference lines in addition to 0.
    """

    after_column: int
    is_percent: bool
    is_magnitude: bool = False
    guides: Sequence[Guide] = ()


class ReportTable(NamedTuple):
    """A table.

    Attributes:
        headers: A line break marks where the terminal may split one.
        rows: The body.
        caption: A title above the table.
        bar_scale: Present if the rows have bars.
        text_column_count: The leading columns that hold text, and are aligned to the left.
        is_collapsed: Whether the page hides it until the caption is clicked, and omits it in print.
        has_variant_rows: Whether rows are variants, whose names get their colours.
    """

    headers: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    bar_scale: BarScale | None = None
    text_column_count: int = 1
    is_collapsed: bool = False
    has_variant_rows: bool = False


class ChartGroup(NamedTuple):
    """Charts for the page. They are built on demand, since text outputs omit them."""

    build_charts: Callable[[], Sequence[Chart]]


Block = Paragraph | Explanation | Note | Command | ReportTable | ChartGroup


class Section(NamedTuple):
    """A titled part of a report. The terminal omits an appendix."""

    title: str
    blocks: Sequence[Block]
    subtitle: str = ""
    is_appendix: bool = False


class Fact(NamedTuple):
    """An answer on the first screen, such as whether to stop."""

    label: str
    value: str
    detail: str = ""
    badge: Badge | None = None


class Summary(NamedTuple):
    """The first screen.

    Attributes:
        badge: The decision.
        headline: The decision and its reason, in a sentence.
        title: The start of `headline`, or the decision in a few words.
        explanation: The rest of `headline`.
        context: What was tested, in short phrases.
        facts: The key figures.
        findings: Each guardrail and harmed segment.
        alerts: Failed checks, and warnings.
        interpretation: How the table was interpreted.
        details: Sentences that support the headline.
    """

    headline: str
    title: str = ""
    explanation: str = ""
    badge: Badge | None = None
    context: Sequence[str] = ()
    facts: Sequence[Fact] = ()
    findings: Sequence[Fact] = ()
    alerts: Sequence[Note] = ()
    interpretation: str = ""
    details: Sequence[str] = ()


class ReportDocument(NamedTuple):
    """A report.

    Attributes:
        summary: The first screen.
        sections: The rest, in order.
        spell_option: How messages refer to options.
        is_batch: Whether it only names a batch, which has no page.
    """

    summary: Summary
    sections: Sequence[Section] = ()
    spell_option: OptionSpeller = spell_keyword
    is_batch: bool = False

    def format_text(self, text: str) -> str:
        """Return any text of this document with its options spelled, and safe to print."""
        return make_printable(spell_message(text, self.spell_option))
