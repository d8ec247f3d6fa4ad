"""Aggregates of units whose values keep changing after the day of first exposure."""

from dataclasses import dataclass

from bayeslift.arrays import Floats

# A unit's age is the number of calendar days since its first exposure. Each value starts a bin, and
# the last bin has no end. The first week is subdivided, since novelty decays within days.
AGE_BIN_STARTS = (0, 1, 2, 4, 7, 14, 21, 28, 42, 56, 84, 112, 182, 364)


@dataclass(frozen=True, eq=False, repr=False)
class IncrementAggregates:
    """Sums of increments, where an increment is the change in one unit's value on one day.

    They exist for indicators and for values that add up over a unit's rows. Like all aggregates,
    they are cumulative along the day axis.

    Attributes:
        sum_of_squares: Of the increments, with shape (*batch, variants).
        totals_by_age: The sum of the increments in each age bin, with shape
            (*batch, variants, len(AGE_BIN_STARTS)). Its last axis adds up to the metric's total.
        denominators_by_age: The same for a ratio's denominator.
    """

    sum_of_squares: Floats
    totals_by_age: Floats
    denominators_by_age: Floats | None = None
