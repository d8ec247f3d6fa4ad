"""The output methods that results share. `report` loads each renderer on first use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bayeslift import report
from bayeslift.files import write_text
from bayeslift.messages import OptionSpeller, spell_keyword

if TYPE_CHECKING:
    import polars as pl

    from bayeslift.planning.results import AATest, Plan


class Displayable(ABC):
    """A result that can be rendered as text, Markdown, HTML and JSON."""

    @abstractmethod
    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        """Return the content of every textual output.

        Args:
            spell_option: How messages refer to options.
            is_detailed: Whether to include the days, the classic rules and the methods.
        """

    @abstractmethod
    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        """Return the content of the JSON output, with options spelled by `spell_option`."""

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, as the command's JSON has them. A batch gives nested lists."""
        return self.build_record()

    def to_markdown(self, path: str | Path | None = None) -> str:
        """Return the report as Markdown without plots, and write it to `path` if there is one."""
        return _save_text(report.render_markdown(self.build_document()), path)

    def to_html(self, path: str | Path | None = None) -> str:
        """Return the report as one offline page, and write it to `path` if there is one.

        Raises:
            InputError: If the result is a batch, or `path` cannot be written.
        """
        return _save_text(report.render_html(self.build_document()), path)

    def __repr__(self) -> str:
        return report.render_text(self.build_document(is_detailed=False))

    def _repr_html_(self) -> str | None:
        return report.render_notebook(self.build_document(is_detailed=False))


class Tabular(Displayable):
    """A result that is also a table."""

    def to_frame(self, library: str = "polars") -> Any:
        """Return a row for each metric, variant and element of a batch.

        Args:
            library: "polars", "pandas" or "pyarrow".

        Raises:
            InputError: If `library` is unknown or not installed.
        """
        return report.convert_frame(self._build_frame(has_segments=False), library)

    def to_csv(self, path: str | Path | None = None) -> str:
        """Return the rows of `to_frame` and of any segments, and write them to any `path`.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        return _save_text(report.render_csv(self._build_frame(has_segments=True)), path)

    @abstractmethod
    def _build_frame(self, *, has_segments: bool) -> pl.DataFrame: ...


class PlanDisplay(Displayable):
    """The outputs of a `planning.Plan`, for a subclass of both."""

    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        return report.build_plan_document(cast("Plan", self), spell_option)

    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        return report.finalize_record(report.build_plan_record(cast("Plan", self)), spell_option)


class AATestDisplay(Displayable):
    """The outputs of a `planning.AATest`, for a subclass of both."""

    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        return report.build_aa_test_document(cast("AATest", self), spell_option)

    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        record = report.build_aa_test_record(cast("AATest", self))
        return report.finalize_record(record, spell_option)


def _save_text(text: str, path: str | Path | None) -> str:
    if path is not None:
        write_text(path, text)
    return text
