"""Plain text that fits 80 columns, for a terminal, a pipe or a repr.

Rich measures characters and writes colours. Its `Console` and `Table` are not used: importing them
would slow the start of every command by about a sixth.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from bayeslift.report.document import (
    Badge,
    Block,
    Fact,
    Note,
    Paragraph,
    ReportDocument,
    ReportTable,
    Row,
    Tone,
    make_printable,
)

LINE_WIDTH = 80
_MIN_NAME_WIDTH = len("  without prior")
_STYLES: dict[Tone, str] = {
    "positive": "bold green",
    "negative": "bold red",
    "caution": "bold yellow",
    "informative": "bold cyan",
    "neutral": "bold",
}


def render_text(document: ReportDocument, *, colour: bool = False) -> str:
    """Return `document` without its charts and appendices, with ANSI colours if `colour`."""
    renderer = _TextRenderer(document, colour)
    paragraphs = ["\n".join(lines) for lines in renderer.render_paragraphs() if lines]
    return "\n\n".join(paragraphs)


def wrap_text(text: str) -> str:
    """Return `text` wrapped to the line width, and safe to print."""
    return "\n".join(_wrap_lines(make_printable(text)))


class _TextRenderer(NamedTuple):
    document: ReportDocument
    has_colour: bool

    def render_paragraphs(self) -> Iterator[list[str]]:
        summary = self.document.summary
        context = " | ".join(summary.context)
        yield [
            *(self._render_line(context, summary.badge) if context or summary.badge else ()),
            *self._render_heading(summary.headline),
            *(line for text in summary.details for line in self._render_line(text)),
        ]
        yield [
            *(
                line
                for fact in (*summary.facts, *summary.findings)
                for line in self._render_fact(fact)
            ),
            *(line for alert in summary.alerts for line in self._render_block(alert)),
            *self._render_line(summary.interpretation),
        ]
        for section in self.document.sections:
            if section.is_appendix:
                continue
            subtitle = f" ({section.subtitle})" if section.subtitle else ""
            lines, has_table = self._render_heading(section.title + subtitle), False
            for block in section.blocks:
                is_table = isinstance(block, ReportTable)
                if has_table and (is_table or isinstance(block, Paragraph)):
                    lines.append("")
                lines += self._render_block(block)
                has_table = is_table or (has_table and not isinstance(block, Paragraph))
            yield lines

    def _render_block(self, block: Block) -> list[str]:
        match block:
            case Paragraph():
                return self._render_line(block.text)
            case Note():
                return self._render_line(block.text, block.badge or Badge("note"), indent="  ")
            case ReportTable():
                return [
                    *self._render_line(block.caption),
                    *_render_table(block, self.document.format_text),
                ]
        return []

    def _render_fact(self, fact: Fact) -> list[str]:
        text = f"{fact.label}{'' if fact.label.endswith('?') else ':'} {fact.value}"
        return self._render_line(
            text + (f" ({fact.detail})" if fact.detail else ""), fact.badge, "  "
        )

    def _render_heading(self, text: str) -> list[str]:
        return [self._apply_style(line, "neutral") for line in self._render_line(text)]

    def _render_line(self, text: str, badge: Badge | None = None, indent: str = "") -> list[str]:
        if badge is None:
            return _wrap_lines(self.document.format_text(text), indent)
        label = f"{badge.label.upper()}:"
        first, *others = _wrap_lines(f"{label} {self.document.format_text(text)}", indent)
        return [self._apply_style(label, badge.tone) + first.removeprefix(label), *others]

    def _apply_style(self, text: str, tone: Tone) -> str:
        if not self.has_colour:
            return text
        from rich.style import Style

        return Style.parse(_STYLES[tone]).render(text)


def _render_table(table: ReportTable, format_text: Callable[[str], str]) -> Iterator[str]:
    """Yield the lines. A name that leaves too little room for the figures gets its own line."""
    tops, _, bottoms = zip(*(header.rpartition("\n") for header in table.headers), strict=True)
    header_lines = [tops, bottoms] if any(tops) else [bottoms]
    body = [[_format_row_name(row), *row.cells[1:]] for row in table.rows]
    lines = [list(map(format_text, cells)) for cells in (*header_lines, *body)]
    widths = [max(map(_measure_width, column)) for column in zip(*lines, strict=True)]
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= LINE_WIDTH else 1
    name_room = LINE_WIDTH - sum(widths[1:]) - gap * (len(widths) - 1)
    if name_room < min(widths[0], _MIN_NAME_WIDTH) and len(widths) > 2:
        middle = (len(widths) + 1) // 2
        yield from _render_table(_select_columns(table, range(1, middle)), format_text)
        yield ""
        yield from _render_table(_select_columns(table, range(middle, len(widths))), format_text)
        return
    widths[0] = max(min(widths[0], name_room), 0)
    for cells in lines:
        if _measure_width(cells[0]) > widths[0]:
            yield from _wrap_lines(cells[0])
            cells[0] = ""
        paddings = [
            " " * (width - _measure_width(cell)) for cell, width in zip(cells, widths, strict=True)
        ]
        line = (
            (" " * gap)
            .join(
                cell + padding if index < table.text_column_count else padding + cell
                for index, (cell, padding) in enumerate(zip(cells, paddings, strict=True))
            )
            .rstrip()
        )
        yield from _wrap_lines(line.strip()) if name_room < 0 else [line]


def _format_row_name(row: Row) -> str:
    name = f"  {row.cells[0]}" if row.is_indented else row.cells[0]
    return f"{name} [{row.badge.label}]" if row.badge else name


def _select_columns(table: ReportTable, indices: Sequence[int]) -> ReportTable:
    """Return the table of the first column and those at `indices`."""
    indices = [0, *indices]
    return ReportTable(
        [table.headers[index] for index in indices],
        [row._replace(cells=[row.cells[index] for index in indices]) for row in table.rows],
        text_column_count=sum(index < table.text_column_count for index in indices),
    )


def _wrap_lines(text: str, indent: str = "") -> list[str]:
    # A filler after each double-width character makes textwrap count terminal cells.
    filled = text if text.isascii() else "".join(c + "\0" * (cell_len(c) - 1) for c in text)
    width = LINE_WIDTH if filled == text else LINE_WIDTH - 1
    lines = textwrap.wrap(filled, width, subsequent_indent=indent, break_on_hyphens=False)
    return [line.replace("\0", "") for line in lines]


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
