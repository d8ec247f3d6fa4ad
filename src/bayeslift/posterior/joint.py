"""The protocol through which every other layer reads a joint posterior."""

from typing import NamedTuple, Protocol

import numpy as np

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.posterior.distribution import Distribution, MaskedDistribution


class RankingStatistics(NamedTuple):
    """The statistics that rank variants, each with shape (*batch, variants)."""

    prob_best: Floats
    prob_beats_control: Floats
    expected_loss: Floats


class Joint(Protocol):
    """The joint posterior of all variants' true values, which need not be independent.

    Variant 0 is the control. An implementation computes each statistic on first use, can be
    pickled, and can be read from several threads.
    """

    @property
    def lower_is_better(self) -> bool:
        """Whether the best variant is the lowest."""

    @property
    def means(self) -> Floats:
        """The posterior means, shape (*batch, variants)."""

    @property
    def approximate_means(self) -> Floats:
        """`means`, or where those are expensive, an approximation that can rank the variants."""

    @property
    def ranking(self) -> RankingStatistics:
        """The exact ranking statistics."""

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        """Return the mean and sd of a cheap Normal approximation to each log lift over variant 0.

        The sd is inf where the log lift is too far from Normal.
        """

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        """Return whether the best of `rivals` is almost surely positive, as a divisor must be."""

    def build_marginal(self, variant: int) -> Distribution:
        """Return the distribution of one variant's value."""

    def build_lift(self, variant: int, rivals: tuple[int, ...]) -> Distribution:
        """Return the distribution of variant / best of `rivals` - 1. `has_lift` must be true."""

    def build_difference(self, variant: int, rival: int) -> Distribution:
        """Return the distribution of variant - rival."""

    def compute_pair_density(self, first: int, second: int, xs: Floats, ys: Floats) -> Floats:
        """Return two variants' joint density in one experiment, shape (len(ys), len(xs)).

        `xs` and `ys` are uniform grids that cover the mass of `first` and of `second`.
        """

    def select_variants(self, variants: tuple[int, ...]) -> "Joint":
        """Return the marginal posterior of `variants`, of which the first becomes the control."""

    def select_batch(self, batch_indices: Ints) -> "Joint":
        """Return the elements at the flat `batch_indices`, whose shape is that of the new batch."""


def build_masked_lift(joint: Joint, variant: int, rivals: tuple[int, ...]) -> Distribution | None:
    """Return the lift, which is NaN where it is undefined; or None if it is nowhere defined."""
    is_defined = joint.has_lift(rivals)
    if np.count_nonzero(is_defined) == is_defined.size:  # `all` is slower on one element
        return joint.build_lift(variant, rivals)
    if not is_defined.any():
        return None
    defined = joint.select_batch(np.flatnonzero(is_defined)).build_lift(variant, rivals)
    return MaskedDistribution(is_defined, defined)
