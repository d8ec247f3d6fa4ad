"""Markdown, for a pull request or a wiki."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from bayeslift.report.document import (
    Badge,
    Block,
    Command,
    Fact,
    Note,
    Paragraph,
    ReportDocument,
    ReportTable,
)

# Inline markup, the starts of automatic links and emoji codes, and list markers at the start.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~$&@]|(?<=\w):(?=//|\w)|(?<=www)\.|^[-+](?= )")
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")


def render_markdown(document: ReportDocument) -> str:
    """Return `document` without its charts. A user's text stays text."""
    blocks = filter(None, _MarkdownRenderer(document).render_blocks())
    # Consecutive items form one list.
    groups = groupby(blocks, lambda block: block.startswith("- "))
    return (
        "\n\n".join(("\n" if is_item else "\n\n").join(group) for is_item, group in groups) + "\n"
    )


@dataclass(frozen=True)
class _MarkdownRenderer:
    document: ReportDocument

    def render_blocks(self) -> Iterator[str]:
        summary = self.document.summary
        yield f"### {self._escape(summary.headline)}"
        context = self._escape(" \N{MIDDLE DOT} ".join(summary.context))
        yield (self._render_badge(summary.badge) + context).strip()
        yield from map(self._render_fact, (*summary.facts, *summary.findings))
        yield from map(self._render_block, summary.alerts)
        yield " ".join(map(self._escape, summary.details))
        yield self._escape(summary.interpretation)
        for section in self.document.sections:
            subtitle = f" ({section.subtitle})" if section.subtitle else ""
            if section.title:
                yield f"#### {self._escape(section.title + subtitle)}"
            yield from map(self._render_block, section.blocks)

    def _render_block(self, block: Block) -> str:
        match block:
            case Paragraph():
                return self._escape(block.text)
            case Note():
                return f"- {self._render_badge(block.badge)}{self._escape(block.text)}"
            case Command():
                text = self.document.format_text(block.text)
                fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
                return f"{fence}\n{text}\n{fence}"
            case ReportTable():
                return self._render_table(block)
        return ""

    def _render_fact(self, fact: Fact) -> str:
        label = self._escape(fact.label) + ("" if fact.label.endswith("?") else ":")
        detail = f" ({self._escape(fact.detail)})" if fact.detail else ""
        return f"- {self._render_badge(fact.badge)}{label} **{self._escape(fact.value)}**{detail}"

    def _render_table(self, table: ReportTable) -> str:
        number_count = len(table.headers) - table.text_column_count
        lines = [
            _join_cells([self._escape(header.replace("\n", " ")) for header in table.headers]),
            "|" + ":--|" * table.text_column_count + "--:|" * number_count,
        ]
        for row in table.rows:
            name, *cells = map(self._escape, row.cells)
            name = f"&emsp;{name}" if row.is_indented else name
            lines.append(
                _join_cells([f"{name} **{row.badge.label}**" if row.badge else name, *cells])
            )
        return (f"{self._escape(table.caption)}\n\n" if table.caption else "") + "\n".join(lines)

    def _render_badge(self, badge: Badge | None) -> str:
        return f"**{badge.label.capitalize()}:** " if badge else ""

    def _escape(self, text: str) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", self.document.format_text(text))
        return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _join_cells(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
