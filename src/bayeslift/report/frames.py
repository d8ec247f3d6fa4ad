"""Results as a table, with a row for each metric, variant and element of a batch."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.inference import Evaluation, Verdict
from bayeslift.posterior import IntervalEstimate
from bayeslift.report.records.experiment import collect_metric_figures
from bayeslift.report.statistics import estimate_interval
from bayeslift.report.subjects import ProgrammeSubject

_LIBRARIES = ("polars", "pandas", "pyarrow")
_ESTIMATE_KEYS = ("lift", "difference", "annual_impact")
_FORMULA_START = r"^(\s*[=+\-@\t\r])"


def convert_frame(frame: pl.DataFrame, library: str) -> Any:
    """Return `frame` as a table of `library`, or raise `InputError` if that is unavailable."""
    if library not in _LIBRARIES:
        raise make_unknown_name_error("data frame library", library, _LIBRARIES)
    if find_spec(library) is None:
        raise InputError(f"That frame requires {library}: pip install {library}")
    if library == "pandas":
        import pandas as pd

        # Polars' own conversion requires PyArrow.
        return pd.DataFrame({column.name: column.to_numpy() for column in frame})
    return frame.to_arrow() if library == "pyarrow" else frame


def render_csv(frame: pl.DataFrame) -> str:
    """Return `frame` as CSV. A leading apostrophe keeps a spreadsheet from running any text."""
    return frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$1")).write_csv()


def build_experiment_frame(evaluation: Evaluation, *, has_segments: bool) -> pl.DataFrame:
    """Return the rows of one experiment or of a batch, and optionally those of its segments."""
    keys: dict[str, Any] = {}
    if evaluation.has_day_axis and len(evaluation.shape) == 1:
        keys = {"time": list(evaluation.times or ())}
    elif evaluation.shape:
        keys = {"member": np.arange(math.prod(evaluation.shape))}
    frames = [_build_variant_rows(evaluation, keys, evaluation.variants)]
    if has_segments:
        frames += _build_segment_rows(evaluation, {})
    return pl.concat(frames, how="diagonal").fill_nan(None)


def build_programme_frame(subject: ProgrammeSubject, *, has_segments: bool) -> pl.DataFrame:
    """Return the rows of many experiments, and optionally those of their segments."""
    frames = [
        _build_variant_rows(batch.evaluation, {"experiment": batch.names}, batch.variants.T)
        for batch in subject.batches
    ]
    for name, aggregates in subject.aggregates.items():
        if has_segments and aggregates.segmentations:
            frames += _build_segment_rows(subject.evaluate_alone(name), {"experiment": name})
    order = pl.col("experiment").cast(pl.Enum(list(subject.aggregates)))
    return pl.concat(frames, how="diagonal").sort(order, maintain_order=True).fill_nan(None)


def _build_variant_rows(evaluation: Evaluation, keys: dict[str, Any], names: Any) -> pl.DataFrame:
    """Return the rows in the order of the batch. Each of `names` is a name or an array of them."""

    def flatten(values: Any) -> NDArray[Any]:
        return np.broadcast_to(np.nan if values is None else values, evaluation.shape).ravel()

    verdict, frames = Verdict(evaluation), []
    status, decision = flatten(verdict.status), flatten(verdict.decision)
    chosen = np.where(decision == "ship", flatten(evaluation.outcome.variant), -1)
    if evaluation.spec.design.has_control:
        chosen = np.where(decision == "keep_control", 0, chosen)
    all_figures = collect_metric_figures(evaluation, names, has_related=False)
    for metric, metric_figures in zip(evaluation.metrics, all_figures, strict=True):
        for index, figures in enumerate(metric_figures["variants"]):
            labels = {"metric": metric.name, "variant": flatten(figures.pop("name")).astype(str)}
            for key in _ESTIMATE_KEYS:
                if key in figures:
                    figures |= _expand_estimate(key, figures.pop(key))
            columns = {key: flatten(values) for key, values in figures.items()}
            outcome = {"verdict": status, "chosen": chosen == index, "decision": decision}
            frames.append(pl.DataFrame(keys | labels | columns | outcome))
    row_order = np.arange(len(status) * len(frames)).reshape(-1, len(status)).T.ravel()
    return pl.concat(frames)[row_order]


def _build_segment_rows(evaluation: Evaluation, keys: dict[str, Any]) -> Iterator[pl.DataFrame]:
    verdict = Verdict(evaluation)
    for index, metric in enumerate(evaluation.metrics):
        for treatment in range(1, len(evaluation.variants)):
            for segments in evaluation.get_segments(index, treatment).values():
                estimate = estimate_interval(segments.lift, evaluation.interval_prob)
                columns = {
                    "metric": metric.name,
                    "variant": segments.variant,
                    "by": segments.by,
                    "segment": segments.names,
                    "units": segments.units.astype(np.int64),
                    **_expand_estimate("lift" if segments.relative else "difference", estimate),
                    "harmed": [name in segments.harmed for name in segments.names],
                    "verdict": verdict.status,
                    "decision": verdict.decision,
                }
                yield pl.DataFrame(keys | columns)


def _expand_estimate(key: str, estimate: IntervalEstimate | None) -> dict[str, Any]:
    median, low, high = estimate or (None, None, None)
    return {key: median, f"{key}_low": low, f"{key}_high": high}
