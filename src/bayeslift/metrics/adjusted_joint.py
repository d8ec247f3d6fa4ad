"""The joint posterior of means that are adjusted for covariates."""

from dataclasses import dataclass

from bayeslift.arrays import Bools, Floats, Ints
from bayeslift.posterior import Distribution, Joint, RankingStatistics


@dataclass(frozen=True, eq=False, repr=False)
class AdjustedJoint:
    """Variants that share an error term, as one joint of independent variants for each quantity.

    The three have the same estimates, and the variances that `covariates` derives.
    """

    for_differences: Joint
    for_lifts: Joint
    for_marginals: Joint

    @property
    def lower_is_better(self) -> bool:
        return self.for_differences.lower_is_better

    @property
    def means(self) -> Floats:
        return self.for_differences.means

    @property
    def approximate_means(self) -> Floats:
        return self.for_differences.approximate_means

    @property
    def ranking(self) -> RankingStatistics:
        return self.for_differences.ranking

    def approximate_log_lifts(self) -> tuple[Floats, Floats]:
        return self.for_lifts.approximate_log_lifts()

    def has_lift(self, rivals: tuple[int, ...]) -> Bools:
        return self.for_marginals.has_lift(rivals) & self.for_lifts.has_lift(rivals)

    def build_marginal(self, variant: int) -> Distribution:
        return self.for_marginals.build_marginal(variant)

    def build_lift(self, variant: int, rivals: tuple[int, ...]) -> Distribution:
        return self.for_lifts.build_lift(variant, rivals)

    def build_difference(self, variant: int, rival: int) -> Distribution:
        return self.for_differences.build_difference(variant, rival)

    def compute_pair_density(self, first: int, second: int, xs: Floats, ys: Floats) -> Floats:
        """Return the density given the common term, whose mass on each side gives the ranking."""
        return self.for_differences.compute_pair_density(first, second, xs, ys)

    def select_variants(self, variants: tuple[int, ...]) -> "AdjustedJoint":
        return AdjustedJoint(*(joint.select_variants(variants) for joint in self._joints))

    def select_batch(self, indices: Ints, /) -> "AdjustedJoint":
        return AdjustedJoint(*(joint.select_batch(indices) for joint in self._joints))

    @property
    def _joints(self) -> tuple[Joint, Joint, Joint]:
        return self.for_differences, self.for_lifts, self.for_marginals
