"""The figures of one variant on one metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslift.arrays import Floats, ScalarOrArray, unwrap_scalar
from bayeslift.errors import InputError, make_unknown_name_error
from bayeslift.inference import Evaluation, PeriodLift, Segments
from bayeslift.inference.contrast import compute_p_values
from bayeslift.metrics import FittedMetric
from bayeslift.posterior import Distribution, Interval, IntervalEstimate, build_masked_lift
from bayeslift.report.statistics import compute_relative_losses, get_observed_values


class UnknownNameError(InputError, KeyError):
    """A `KeyError` too, so that results behave as other mappings do."""

    __str__ = InputError.__str__


def find_name_index(category: str, name: object, valid_names: Sequence[str]) -> int:
    """Return the index of `name` in `valid_names`, or raise `UnknownNameError`."""
    if str(name) not in valid_names:
        raise UnknownNameError(make_unknown_name_error(category, name, valid_names).message)
    return valid_names.index(str(name))


@dataclass(frozen=True, repr=False, eq=False)
class VariantResult:
    """One variant's figures. In a batch, each is an array with the batch's shape.

    Figures against the control are None for the control. A relative figure is None (NaN in a
    batch) where its divisor may be zero or negative.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 570)})
        >>> result["B"].units, round(result["B"].lift.median, 2)
        (9000, 0.27)
    """

    _metric: FittedMetric
    _variants: tuple[str, ...]
    _index: int
    _evaluation: Evaluation | None = None  # of this metric alone; None against another control

    @property
    def name(self) -> str:
        """The variant's name."""
        return self._variants[self._index]

    @property
    def units(self) -> ScalarOrArray:
        """How many visitors, users or other units were observed."""
        return unwrap_scalar(np.rint(self._metric.unit_count[..., self._index]).astype(np.int64))

    @property
    def observed(self) -> ScalarOrArray:
        """The raw value, after any cap; None without any unit."""
        return self._select_defined(get_observed_values(self._metric))

    @property
    def mean(self) -> ScalarOrArray:
        """The posterior mean."""
        return self._select(self._metric.joint.means)

    @cached_property
    def posterior(self) -> Distribution:
        """The distribution of this variant's true value."""
        return self._metric.joint.build_marginal(self._index)

    def interval(self, prob: float = 0.95) -> Interval:
        """Return the equal-tailed interval that holds the true value with probability `prob`."""
        return self.posterior.interval(prob)

    @property
    def prob_best(self) -> ScalarOrArray:
        """The probability that no other variant is better."""
        return self._select(self._metric.joint.ranking.prob_best)

    @property
    def prob_beats_control(self) -> ScalarOrArray:
        """The probability that this variant is better than the control."""
        return self._select(self._metric.joint.ranking.prob_beats_control) if self._index else None

    @property
    def expected_loss(self) -> ScalarOrArray:
        """The mean shortfall from the truly best variant, in the metric's own unit."""
        return self._select(self._metric.joint.ranking.expected_loss)

    @property
    def relative_loss(self) -> ScalarOrArray:
        """The expected loss as a fraction of the control's mean."""
        losses = self._metric.joint.ranking.expected_loss
        return self._select_defined(compute_relative_losses(self._metric, losses))

    @property
    def p_value(self) -> ScalarOrArray:
        """Of the two-sided z-test against the control. It is valid for one planned look only."""
        return self._select(compute_p_values(self._metric)) if self._index else None

    @property
    def lift(self) -> Distribution | None:
        """This variant / the control - 1."""
        return self._metric.lifts[self._index]

    @property
    def difference(self) -> Distribution | None:
        """This variant - the control."""
        return self._metric.differences[self._index]

    @cached_property
    def lift_over_rest(self) -> Distribution | None:
        """This variant / the best of the others - 1."""
        rivals = tuple(index for index in range(len(self._variants)) if index != self._index)
        return build_masked_lift(self._metric.joint, self._index, rivals)

    @property
    def segmentations(self) -> dict[str, Segments]:
        """A treatment's lift by segment, for each column of `by`."""
        return dict(self._evaluation.get_segments(0, self._index)) if self._evaluation else {}

    @property
    def segments(self) -> Segments | None:
        """A treatment's lift in the segments of the first column of `by`."""
        return next(iter(self.segmentations.values()), None)

    @property
    def annual_impact(self) -> IntervalEstimate | None:
        """With `annual_visitors`: a treatment's shrunk difference, as a total per year."""
        return self._evaluation.estimate_annual_impact(0, self._index) if self._evaluation else None

    @property
    def weekly_lifts(self) -> tuple[PeriodLift, ...]:
        """With a time column: a treatment's lift in each week, from that week's data alone."""
        if not (self._evaluation and self._index):
            return ()
        return self._evaluation.estimate_weekly_lifts(0, self._index)

    @property
    def lifts_since_exposure(self) -> tuple[PeriodLift, ...]:
        """Where users are followed over days: a treatment's lift by days since their exposure."""
        return self._evaluation.estimate_lifts_by_age(0, self._index) if self._evaluation else ()

    def against(self, other: str) -> "VariantResult":
        """Return this variant's figures if `other` were the control and its only rival.

        Raises:
            InputError: If `other` is unknown, or is this variant.
        """
        other_index = find_name_index("variant", other, self._variants)
        if other_index == self._index:
            raise InputError(f"Variant {other!r} cannot be compared with itself.")
        pair = self._metric.select_variants((other_index, self._index))
        return VariantResult(pair, (other, self.name), 1)

    def __repr__(self) -> str:
        if self._metric.shape:
            return f"<Variant {self.name!r}, batch of shape {self._metric.shape}>"
        figures = (
            f"mean={self.mean:.4g}, prob_best={self.prob_best:.4g}, "
            f"expected_loss={self.expected_loss:.3g}"
        )
        lift = f", lift={self.lift.median:+.2%}" if self.lift else ""
        return f"<Variant {self.name!r}: {figures}{lift}>"

    def _select(self, per_variant: Floats) -> ScalarOrArray:
        return unwrap_scalar(per_variant[..., self._index])

    def _select_defined(self, per_variant: Floats) -> ScalarOrArray:
        values = per_variant[..., self._index]
        return None if not values.ndim and np.isnan(values) else unwrap_scalar(values)
