"""The result of one metric, of an experiment with all its metrics, and of several priors."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeslift import report
from bayeslift.arrays import ScalarOrArray, unwrap_scalar
from bayeslift.errors import InputError
from bayeslift.inference import Check, Evaluation, Rule, Stop, Verdict
from bayeslift.inference.days import Time
from bayeslift.messages import OptionSpeller, spell_keyword
from bayeslift.metrics import FittedMetric
from bayeslift.posterior import Distribution
from bayeslift.priors import Prior
from bayeslift.report.subjects import ExperimentSubject, PriorsSubject
from bayeslift.results.display import Displayable, Tabular
from bayeslift.results.variant import VariantResult, find_name_index

if TYPE_CHECKING:
    import polars as pl


class EvaluatedResult(Tabular):
    """What a `Result` and an `Analysis` have in common."""

    evaluation: Evaluation

    @abstractmethod
    def as_analysis(self) -> Analysis:
        """Return this result as an `Analysis`."""

    @property
    def control(self) -> str:
        """The variant that lifts are measured against."""
        return self.evaluation.variants[0]

    @property
    def variants(self) -> tuple[str, ...]:
        """The names, with the control first."""
        return self.evaluation.variants

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch, which is () for one experiment."""
        return self.evaluation.shape

    @property
    def checks(self) -> tuple[Check, ...]:
        """The health checks."""
        return self.evaluation.checks

    @cached_property
    def verdict(self) -> Verdict:
        """What to do, and why."""
        return Verdict(self.evaluation)

    def apply(self, rule: Rule) -> Verdict:
        """Return the verdict of a rule such as `HDIRule()`, which no check or day holds back."""
        return Verdict(self.evaluation.apply_rule(rule))

    def recommend_split(self) -> dict[str, ScalarOrArray]:
        """Return each variant's share of the next day's traffic, by Thompson sampling.

        Raises:
            InputError: If the test failed a health check.

        Example:
            >>> import bayeslift as bl
            >>> totals = {"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 480)}
            >>> round(bl.compare(totals).recommend_split()["B"], 2)
            0.81
        """
        return self.evaluation.recommend_split()

    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        return report.build_document(self.as_analysis().subject, spell_option, is_detailed)

    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        record = report.build_experiment_record(self.as_analysis().subject)
        return report.finalize_record(record, spell_option)

    def _build_frame(self, *, has_segments: bool) -> pl.DataFrame:
        return report.build_experiment_frame(self.evaluation, has_segments=has_segments)


@dataclass(frozen=True, repr=False, eq=False)
class Result(EvaluatedResult, Mapping[str, VariantResult]):
    """One metric of an experiment. `result["B"]` has that variant's figures.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 570)})
        >>> list(result), result.kind, result.verdict.decision
        (['A', 'B'], 'conversion', 'ship')
    """

    evaluation: Evaluation
    command: object = None  # its text reproduces the result
    is_related: bool = False  # a factor or an unadjusted form, which has no prior of its own

    @property
    def metric(self) -> FittedMetric:
        """The fit behind the figures."""
        return self.evaluation.metrics[0]

    @property
    def name(self) -> str:
        """The metric's label."""
        return self.metric.name

    @property
    def kind(self) -> str:
        """The metric's kind, such as "conversion"."""
        return self.metric.kind.name

    @property
    def notes(self) -> tuple[str, ...]:
        """What had to be assumed about this metric."""
        return self.metric.notes

    @cached_property
    def buyers(self) -> Result | None:
        """For revenue: the result for the share of visitors who buy."""
        return self._select_related("buyers")

    @cached_property
    def order_value(self) -> Result | None:
        """For revenue: the result for the mean spend of a buyer."""
        return self._select_related("order_value")

    @cached_property
    def raw(self) -> Result | None:
        """With a prior on the lift: the result without it."""
        return self._select_related("raw")

    @cached_property
    def uncapped(self) -> Result | None:
        """With a cap: the result without it."""
        return self._select_related("uncapped")

    @cached_property
    def unadjusted(self) -> Result | None:
        """With covariates: the result without them."""
        return self._select_related("unadjusted")

    @property
    def cap(self) -> float | None:
        """With a cap: its amount."""
        return self.metric.cap

    @property
    def capped(self) -> ScalarOrArray:
        """With a cap: how many units were above it."""
        count = self.metric.capped_count
        return None if count is None else unwrap_scalar(count)

    @property
    def variance_saved(self) -> ScalarOrArray:
        """With covariates: the fraction of the variance that they remove."""
        fraction = self.metric.variance_reduction
        return None if fraction is None else unwrap_scalar(fraction)

    def prior_lift(self, variant: str) -> Distribution | None:
        """Return the prior distribution of a treatment's lift, or None if it is improper."""
        return self.metric.build_prior_lift(find_name_index("variant", variant, self.variants))

    def with_prior(self, prior: Prior | None) -> Result:
        """Return the result of the same data under `prior`, or under the default prior for None.

        Raises:
            InputError: If the prior does not suit the metric, or the result has no data to refit.
        """
        if self.is_related:
            raise InputError("Only the result of `compare` or of a metric can take another prior.")
        return Analysis(self.evaluation.with_prior(0, prior))[self.name]

    def as_analysis(self) -> Analysis:
        return Analysis(self.evaluation, self.command)

    def __getitem__(self, variant: str) -> VariantResult:
        return self._variant_results[find_name_index("variant", variant, self.variants)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.variants)

    def __len__(self) -> int:
        return len(self.variants)

    @cached_property
    def _variant_results(self) -> list[VariantResult]:
        return [
            VariantResult(self.metric, self.variants, index, self.evaluation)
            for index in range(len(self))
        ]

    def _select_related(self, key: str) -> Result | None:
        if key not in self.metric.related:
            return None
        return Result(self.evaluation.select_metric(0, key), is_related=True)


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(EvaluatedResult, Mapping[str, Result]):
    """An experiment. `analysis["spend"]` is that metric's result, and the first metric decides.

    Attributes:
        evaluation: The fitted metrics, the checks and the outcome.
        command: An object whose text reproduces the analysis.
        prior_comparison: The first metric under other priors, to show in the outputs.
        shows_recommended_split: Whether the outputs include `recommend_split`.

    Example:
        >>> import bayeslift as bl
        >>> users = {"group": ["control", "new"] * 500, "bought": [0, 1, 0, 0, 1, 1, 0, 0] * 125}
        >>> analysis = bl.analyze(users, variant="group", metrics="bought")
        >>> analysis.verdict.decision, analysis["bought"]["new"].observed
        ('ship', 0.5)
    """

    evaluation: Evaluation
    command: object = None
    prior_comparison: PriorComparison | None = field(default=None, kw_only=True)
    shows_recommended_split: bool = field(default=False, kw_only=True)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was excluded or assumed in reading the data."""
        return self.evaluation.notes

    @property
    def interpretation(self) -> str:
        """How the table was interpreted, in one line. It is empty without a table."""
        return self.subject.interpretation

    @property
    def times(self) -> tuple[Time, ...] | None:
        """With a time column: the days of `history`."""
        return self.evaluation.times

    @cached_property
    def history(self) -> Analysis | None:
        """With a time column: a batch with an element for each of `times`."""
        history = self.evaluation.history
        return None if history is None else Analysis(history)

    @property
    def stops(self) -> dict[str, Stop]:
        """With a time column: where the rule in use and each of the others would have stopped."""
        return self.evaluation.stops

    @cached_property
    def subject(self) -> ExperimentSubject:
        """What the renderers read."""
        return ExperimentSubject(
            self.evaluation,
            self.verdict,
            self.command,
            None if self.prior_comparison is None else self.prior_comparison.subject,
            self.shows_recommended_split,
        )

    def with_note(self, note: str) -> Analysis:
        """Return this analysis with `note` added to its `notes`."""
        return replace(self, evaluation=replace(self.evaluation, notes=(*self.notes, note)))

    def as_analysis(self) -> Analysis:
        return self

    def __getitem__(self, metric: str) -> Result:
        return self._results[find_name_index("metric", metric, list(self))]

    def __iter__(self) -> Iterator[str]:
        return (metric.name for metric in self.evaluation.metrics)

    def __len__(self) -> int:
        return len(self.evaluation.metrics)

    @cached_property
    def _results(self) -> list[Result]:
        return [
            Result(self.evaluation.select_metric(index), self.command) for index in range(len(self))
        ]


@dataclass(frozen=True, repr=False, eq=False)
class PriorComparison(Displayable, Mapping[str, Result]):
    """One metric's result under each of several priors, by the prior's name."""

    results: Mapping[str, Result]

    @classmethod
    def from_priors(cls, result: Result, priors: Mapping[str, Prior | None]) -> PriorComparison:
        """Return `result` under each named prior, where None is the default prior.

        Raises:
            InputError: If `result` is a batch, or `priors` is empty.
        """
        if not isinstance(result, Result) or result.shape or not priors:
            raise InputError("Give the result of a single test, and one or more named priors.")
        return cls({str(name): result.with_prior(prior) for name, prior in priors.items()})

    @property
    def agree(self) -> bool:
        """Whether every prior leads to the same verdict."""
        return self.subject.is_unanimous

    @property
    def message(self) -> str:
        """Whether the decision depends on the prior, in a sentence."""
        return self.subject.message

    @cached_property
    def subject(self) -> PriorsSubject:
        """What the renderers read."""
        return PriorsSubject({name: result.as_analysis().subject for name, result in self.items()})

    def build_document(
        self, spell_option: OptionSpeller = spell_keyword, is_detailed: bool = True
    ) -> report.ReportDocument:
        return report.build_priors_document(self.subject, spell_option)

    def build_record(self, spell_option: OptionSpeller = spell_keyword) -> dict[str, Any]:
        return report.finalize_record(report.build_priors_record(self.subject), spell_option)

    def __getitem__(self, name: str) -> Result:
        find_name_index("prior", name, list(self))
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)
