"""The mean number of events for each unit: the Poisson model with measured overdispersion."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslift.aggregates import Moments, MomentsRequest
from bayeslift.metrics.mean import MeanKind
from bayeslift.metrics.totals import (
    VariantData,
    convert_sample_variance,
    parse_arrays,
    require_all,
    require_counts,
)
from bayeslift.spec.metric import Metric


@dataclass(frozen=True)
class CountData(VariantData):
    """The totals of a count of events in one variant. Arrays make a batch.

    Args:
        users: The number of users.
        total: The number of their events.
        variance: The sample variance of one user's count.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.CountData(500, 900, 4), "B": bl.CountData(500, 1000, 4)})
        >>> result["B"].observed
        2.0
    """

    users: ArrayLike
    total: ArrayLike
    variance: ArrayLike
    kind: ClassVar[str] = "count"

    def compute_moments(self) -> Moments:
        users, total, variance = parse_arrays(
            users=self.users, total=self.total, variance=self.variance
        )
        require_counts(users=users, total=total)
        require_all((users > 0) | (total == 0), "total={0} requires users > 0, but users=0", total)
        squares = convert_sample_variance(users, variance)
        return Moments(users, np.where(total > 0, users, 0), total, squares)


class CountKind(MeanKind):
    """The mean of a non-negative integer that adds up over a unit's rows."""

    name = "count"

    def request_aggregates(self, spec: Metric) -> MomentsRequest:
        return MomentsRequest(is_integer=True, is_additive=True)


KIND = CountKind()
