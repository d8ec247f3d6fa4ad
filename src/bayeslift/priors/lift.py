"""A prior on the lift: stated by a bound, or learned from past experiments."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from bayeslift.arrays import Floats
from bayeslift.errors import InputError
from bayeslift.files import read_text, write_text
from bayeslift.formatting import format_count, format_percent
from bayeslift.numerics.mixture import NormalMixture, compute_student_t_weights
from bayeslift.parsing import parse_number

_FILE_FORMAT = 1
_MIN_SCALE, _MAX_SCALE = 1e-5, 10.0
_MAX_COMPONENTS = 40
_OUTLIER_WEIGHT = 1e-4  # of a standard Normal in every prior, so that data can overrule it


@dataclass(frozen=True)
class LiftPrior:
    """A mixture of zero-centred Normals on log(variant / control).

    `within`, `load` and `learn_prior` are the usual ways to get one.

    Args:
        scales: The standard deviation of each component.
        weights: The weight of each component. They sum to 1.
        past_lifts: The (log lift, standard error) pairs from which it was learned, if any.
        notation: The text that `parse_prior` turns into this prior, if there is any.

    Example:
        >>> import bayeslift as bl
        >>> bl.LiftPrior.within("10%").describe()
        'lifts as often down as up, half of them within 2.2% and 95% within 10.0%'
    """

    scales: tuple[float, ...]
    weights: tuple[float, ...]
    past_lifts: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    notation: str | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        is_valid = (
            0 < len(self.scales) == len(self.weights) <= _MAX_COMPONENTS
            and all(_MIN_SCALE <= scale <= _MAX_SCALE for scale in self.scales)
            and all(weight >= 0 for weight in self.weights)
            and abs(sum(self.weights) - 1) < 1e-6
        )
        if not is_valid:
            raise InputError(
                f"LiftPrior requires up to {_MAX_COMPONENTS} scales from {_MIN_SCALE:g} to "
                f"{_MAX_SCALE:g}, and as many weights that add up to 1."
            )
        if not all(math.isfinite(lift) and 0 <= se < math.inf for lift, se in self.past_lifts):
            raise InputError("LiftPrior: each past lift and standard error must be finite.")

    @classmethod
    def within(cls, lift: str | float) -> Self:
        """Return the heavy-tailed prior under which 95% of lifts are smaller than `lift`.

        Args:
            lift: The bound, from "0.1%" to "200%".
        """
        bound = parse_number(lift, "LiftPrior.within: lift")
        if not 0.001 <= bound <= 2:
            raise InputError(f"LiftPrior.within: lift must be from '0.1%' to '200%'; got {lift!r}.")
        unit_scales = 2.0 ** np.arange(-1, max(2.5, math.log2(8 / bound)))
        weights = tuple(compute_student_t_weights(unit_scales, degrees_of_freedom=3).tolist())
        # The bound at unit scale is measured on a copy whose scales are within the valid range.
        unit_bound = cls(tuple(unit_scales * 1e-3), weights).compute_log_lift_bound(0.95) / 1e-3
        scales = tuple((unit_scales * math.log1p(bound) / unit_bound).tolist())
        return cls(scales, weights, notation=f"lift:{100 * bound:.12g}%")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Return the prior in the file at `path`, which `save` wrote.

        Raises:
            InputError: If the file is unreadable, is no prior, or has a later format.
        """
        text = read_text(path)
        try:
            stored = json.loads(text)
            file_format = stored["format"]
            if file_format == _FILE_FORMAT:
                past_lifts = tuple((float(lift), float(se)) for lift, se in stored["past"])
                scales, weights = (tuple(map(float, stored[key])) for key in ("scales", "weights"))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise InputError(
                f"{path} is not a prior file. Learn a prior from past experiments, and save it."
            ) from None
        if file_format != _FILE_FORMAT:
            raise InputError(
                f"{path} has prior format {file_format!r}. Upgrade bayeslift to read it."
            )
        return cls(scales, weights, past_lifts, notation=str(path))

    def save(self, path: str | Path) -> None:
        """Write the prior to `path` as versioned JSON."""
        stored = {
            "format": _FILE_FORMAT,
            "implies": self.describe(),
            "scales": self.scales,
            "weights": self.weights,
            "past": self.past_lifts,
        }
        write_text(path, json.dumps(stored) + "\n")

    def describe(self) -> str:
        """Return what the prior implies, in plain units."""
        median, bound = (
            format_percent(math.expm1(self.compute_log_lift_bound(prob))) for prob in (0.5, 0.95)
        )
        text = f"lifts as often down as up, half of them within {median} and 95% within {bound}"
        if not self.past_lifts:
            return text
        return f"{text} (learned from {format_count(len(self.past_lifts), 'past lift')})"

    def draw_lifts(self, rng: "np.random.Generator", shape: tuple[int, ...]) -> Floats:
        """Return random lifts with the given `shape`."""
        scales = rng.choice(self.scales, shape, p=np.divide(self.weights, sum(self.weights)))
        return np.expm1(rng.normal(0, scales))

    @cached_property
    def mixture(self) -> NormalMixture:
        """The distribution of the log lift, as a batch of one."""
        scales = np.array([[*self.scales, 1.0]])
        weights = np.append(np.multiply(self.weights, 1 - _OUTLIER_WEIGHT), _OUTLIER_WEIGHT)
        return NormalMixture(weights[None], np.zeros_like(scales), scales)

    @cached_property
    def plausible_mixtures(self) -> list[NormalMixture]:
        """`mixture`; and for a learned prior, a wider one that its past lifts do not rule out."""
        if not self.past_lifts:
            return [self.mixture]
        variances = self.mixture.standard_deviations**2
        error_variance = np.median(np.array(self.past_lifts)[:, 1]) ** 2
        # The standard error of a variance estimated from n values is sqrt(2 / n) of that variance.
        variance_errors = math.sqrt(2 / len(self.past_lifts)) * (variances + error_variance)
        wider = replace(self.mixture, standard_deviations=np.sqrt(variances + 2 * variance_errors))
        return [self.mixture, wider]

    def build_predictive_mixture(self, standard_errors: Floats) -> NormalMixture:
        """Return the distribution of a log lift measured with any one of `standard_errors`."""
        sds = np.hypot(self.mixture.standard_deviations.T, standard_errors).reshape(1, -1)
        weights = np.repeat(self.mixture.weights, len(standard_errors), 1) / len(standard_errors)
        return NormalMixture(weights, np.zeros_like(sds), sds)

    def compute_log_lift_bound(self, prob: float) -> float:
        """Return the bound that the absolute log lift is below with probability `prob`."""
        bounds = np.geomspace(1e-7, 100, 4_000)
        return float(np.interp(prob, 2 * self.mixture.cdf(bounds) - 1, bounds))
