"""Joint posteriors of variants, and the distributions of their values, lifts and differences."""

from bayeslift.posterior.distribution import (
    Distribution,
    Interval,
    IntervalEstimate,
    MaskedDistribution,
    validate_probability,
)
from bayeslift.posterior.independent import build_independent_joint
from bayeslift.posterior.joint import Joint, RankingStatistics, build_masked_lift
from bayeslift.posterior.lift_prior import LiftPriorJoint
from bayeslift.posterior.sampled import SampledJoint
from bayeslift.posterior.tabulated import build_distribution

__all__ = [
    "Distribution",
    "Interval",
    "IntervalEstimate",
    "Joint",
    "LiftPriorJoint",
    "MaskedDistribution",
    "RankingStatistics",
    "SampledJoint",
    "build_distribution",
    "build_independent_joint",
    "build_masked_lift",
    "validate_probability",
]
