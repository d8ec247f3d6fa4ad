"""What the workers run: the public functions, and the rendering of their results."""

import json
import pickle
from collections.abc import Callable
from typing import NamedTuple

import bayeslift as bl
from bayeslift import report
from bayeslift.api.jobs import DEMO_SCENARIO, collect_decisions, run_job
from bayeslift.report.document import Badge, Fact
from bayeslift.results.display import Tabular
from bayeslift.spec.declaration import Options
from bayeslift.spec.job import JobSpec
from bayeslift.web.labels import spell_option


class RenderedAnalysis(NamedTuple):
    """The result of a job, as the pages need it.

    Attributes:
        html: The report's body.
        badge: The decision. A table of many experiments has none.
        headline: The decision and its reason, in a sentence.
        facts: The key figures.
        warning: The first harmed guardrail or segment, or warning of a check.
        needs_attention: Whether there is a warning, or a check failed.
        is_decided: Whether there is something to ship or to stop.
        pickled_result: What `render_pickled_download` takes. Few downloads are ever requested.
    """

    html: str
    badge: Badge | None
    headline: str
    facts: tuple[Fact, ...]
    warning: str
    needs_attention: bool
    is_decided: bool
    pickled_result: bytes


class DownloadFormat(NamedTuple):
    """A file that a result offers. `label` is the text of its link."""

    label: str
    mimetype: str
    render: Callable[[Tabular], str]


def _render_page(result: Tabular) -> str:
    return report.render_html(result.build_document(spell_option))


def _render_json(result: Tabular) -> str:
    return json.dumps(result.build_record(spell_option), indent=2, allow_nan=False)


# By file extension.
DOWNLOAD_FORMATS = {
    "html": DownloadFormat("Report", "text/html", _render_page),
    "csv": DownloadFormat("CSV", "text/csv", Tabular.to_csv),
    "json": DownloadFormat("JSON", "application/json", _render_json),
}


def render_analysis(job: JobSpec, command: str) -> RenderedAnalysis:
    """Run `job`, and return its rendered result. `command` is recorded in the report."""
    result = run_job(job, command)
    pickled_result = pickle.dumps(result)  # before rendering fills the result's caches
    document = result.build_document(spell_option)
    summary, decisions = document.summary, collect_decisions(result)
    warnings = [
        f"{fact.label}: {fact.value}"
        for fact in summary.findings
        if fact.badge and fact.badge.tone == "negative"
    ] + [note.text for note in summary.alerts if note.badge and note.badge.tone == "caution"]
    return RenderedAnalysis(
        html=report.render_html_body(document),
        badge=summary.badge,
        headline=document.format_text(summary.headline),
        facts=tuple(summary.facts),
        warning=document.format_text(warnings[0]) if warnings else "",
        needs_attention="invalid" in decisions or bool(warnings),
        is_decided=decisions != {"keep_running"},
        pickled_result=pickled_result,
    )


def render_pickled_download(pickled_result: bytes, extension: str) -> str:
    """Return the content of a download, from a result that `render_analysis` pickled."""
    return DOWNLOAD_FORMATS[extension].render(pickle.loads(pickled_result))


def render_plan(options: Options) -> str:
    """Return the report's body for the plan that has `options`."""
    return report.render_html_body(bl.plan(**options).build_document(spell_option))


def write_sample(file_name: str) -> None:
    """Write the CSV of a simulated experiment, with a row for each user."""
    bl.simulate(**DEMO_SCENARIO).write_csv(file_name)
