"""Simulated experiments with known true values, evaluated by the code behind `analyze`.

The generators share no code with the package. Aggregates have shape (runs, days, variants).
"""

from dataclasses import dataclass, replace

import numpy as np

from bayeslift.aggregates import (
    AGE_BIN_STARTS,
    ExperimentAggregates,
    IncrementAggregates,
    MetricAggregates,
    Moments,
    stack_aggregates,
)
from bayeslift.inference import Decision, Outcome, Status, evaluate_experiment
from bayeslift.spec import DesignSpec, ExperimentSpec, Metric, TableSpec

RUN_COUNT = 10_000
_CELLS_PER_CHUNK = 100_000


def build_aggregates(*metrics, **fields):
    """Return the aggregates of `metrics`, whose days are numbered from 1."""
    counts = metrics[0].moments.unit_count
    defaults = {
        "variants": tuple("ABCDEFGHIJ"[: counts.shape[-1]]),
        "assigned_count": counts,
        "unit_count": counts,
        "is_reported": np.ones(counts.shape, dtype=bool),
        "times": tuple(map(float, range(1, counts.shape[-2] + 1))),
    }
    return ExperimentAggregates(metrics=metrics, **defaults | fields)


def build_conversions(daily_visitors, daily_conversions):
    """Return the cumulative aggregates of daily counts."""
    visitors, conversions = (
        np.cumsum(counts, -2, dtype=float) for counts in (daily_visitors, daily_conversions)
    )
    return MetricAggregates(Moments(visitors, conversions, conversions, None))


def evaluate_history(aggregates, kind="conversion", metrics=None, **design):
    """Return the evaluation of every day, with all checks on."""
    spec = ExperimentSpec(
        metrics=metrics or (Metric("metric", kind),),
        table=TableSpec(time="day"),
        design=DesignSpec(**design),
    )
    return evaluate_experiment(spec, aggregates).history


def draw_noise(rng, deviation, shape):
    """Return lognormal factors with mean 1."""
    return rng.lognormal(-(deviation**2) / 2, deviation, shape) if deviation else 1.0


@dataclass(frozen=True)
class NewVisitors:
    """Each visitor comes once, and converts or not.

    Attributes:
        rate: The control's conversion rate.
        daily_count: The visitors of an average variant on one day; or one for each day.
        shares: Of traffic, as (variants,) or (days, variants).
        noise: The sd of the log of a factor that each variant's rate has on each day.
        drift: The sd of a day's step in the log of all variants' rates.
        is_cumulative: Whether the source holds running totals.
        draw_orders: For revenue: a function of a generator and a count that returns order values.
    """

    rate: float = 0.05
    daily_count: object = 2_000
    shares: object = (0.5, 0.5)
    noise: float = 0.0
    drift: float = 0.0
    is_cumulative: bool = False
    draw_orders: object = None

    @property
    def kind(self):
        return "revenue" if self.draw_orders else "conversion"

    @property
    def variant_count(self):
        return np.shape(self.shares)[-1]

    @property
    def design(self):
        return {"split": tuple(self.shares) if np.ndim(self.shares) == 1 else "varying"}

    def simulate(self, rng, lifts, day_count):
        """Return aggregates. `lifts` broadcasts to (runs, days, variants)."""
        shape = (len(lifts), day_count)
        visitors = rng.multinomial(
            np.multiply(self.daily_count, self.variant_count), self.shares, shape
        )
        rates = self.rate * (1 + lifts) * draw_noise(rng, self.noise, visitors.shape)
        if self.drift:
            rates = rates * np.exp(rng.normal(0, self.drift, (*shape, 1)).cumsum(1))
        conversions = rng.binomial(visitors, np.minimum(rates, 1))
        metric = build_conversions(visitors, conversions)
        if self.draw_orders:
            orders = self.draw_orders(rng, conversions.sum())
            groups = np.repeat(np.arange(conversions.size), conversions.ravel())
            total, squares = (
                np.bincount(groups, values, conversions.size).reshape(conversions.shape).cumsum(1)
                for values in (orders, orders**2)
            )
            deviations = (squares - total**2 / metric.moments.nonzero_count.clip(1)).clip(0)
            moments = replace(metric.moments, total=total, sum_squared_deviations=deviations)
            metric = MetricAggregates(moments)
        if self.is_cumulative:
            return build_aggregates(metric, days_are_cohorts=False)
        return build_aggregates(metric, has_summed_rows=True)


@dataclass(frozen=True)
class ReturningUsers:
    """A fixed population whose users are first exposed on a random day, and return after it.

    Attributes:
        kind: "count" for a user's events, or "conversion" for whether there is any.
        user_count: In each of two variants.
        rate: The mean events per user and day. Users' own rates are Gamma with shape 2.
        noise: The sd of the log of a factor that each variant's rate has on each day.
        is_cumulative: Whether the source holds only running totals of those users.
        lift_by_age: Multiplies the lift, as a function of the days since exposure.
    """

    kind: str = "count"
    user_count: int = 500
    rate: float = 0.2
    noise: float = 0.0
    is_cumulative: bool = False
    lift_by_age: object = np.ones_like
    variant_count = 2

    @property
    def design(self):
        return {}

    def simulate(self, rng, lifts, day_count):
        """Return aggregates. `lifts` broadcasts to (runs, days, variants)."""
        run_count = len(lifts)
        noise = draw_noise(rng, self.noise, (run_count, day_count, 2)) * np.ones((run_count, 1, 1))
        runs = [
            self._simulate_run(rng, *pair, day_count) for pair in zip(lifts, noise, strict=True)
        ]
        metric = stack_aggregates(runs)
        if self.is_cumulative:
            metric = replace(metric, increments=None)
        return build_aggregates(metric, days_are_cohorts=False)

    def _simulate_run(self, rng, lifts, noise, day_count):
        shape = (2, self.user_count)
        ages = np.arange(day_count)[:, None, None] - (rng.geometric(0.1, shape) - 1)
        effects = 1 + lifts[..., None] * self.lift_by_age(ages.clip(0))
        rates = rng.gamma(2, self.rate / 2, shape) * effects * noise[..., None] * (ages >= 0)
        return aggregate_user_days(rng.poisson(rates), ages, self.kind)


def aggregate_user_days(events, ages, kind):
    """Return one run's aggregates. Arguments are (days, variants, users); age < 0 is unexposed."""
    values = events.cumsum(0)
    if kind == "conversion":
        values = np.minimum(values, 1)
    increments = np.diff(values, axis=0, prepend=0)
    total, nonzero_count = values.sum(-1).astype(float), (values > 0).sum(-1).astype(float)
    deviations = (values**2).sum(-1) - total**2 / nonzero_count.clip(1)
    moments = Moments(
        (ages >= 0).sum(-1).astype(float),
        nonzero_count,
        total,
        None if kind == "conversion" else deviations.clip(0),
    )
    day, variant, _ = indices = np.nonzero(increments)
    by_age = np.zeros((*total.shape, len(AGE_BIN_STARTS)))
    age_bins = np.searchsorted(AGE_BIN_STARTS, ages[indices], side="right") - 1
    np.add.at(by_age, (day, variant, age_bins), increments[indices])
    squares = (increments**2).sum(-1).cumsum(0).astype(float)
    return MetricAggregates(moments, increments=IncrementAggregates(squares, by_age.cumsum(0)))


@dataclass(frozen=True)
class Runs:
    """Simulated tests, each of which stops at its first decision other than "keep running".

    Attributes:
        lifts: The true lifts, as (runs, variants).
        daily: The outcome of each run on each day.
        extras: What `simulate_runs` was asked to record, as (runs, days, ...).
    """

    lifts: np.ndarray
    daily: Outcome
    extras: np.ndarray

    @property
    def stop_days(self):
        """The day on which each run stops, or its last day."""
        is_stop = self.daily.decision != Decision.KEEP_RUNNING
        return np.where(is_stop.any(1), is_stop.argmax(1) + 1, is_stop.shape[1])

    @property
    def final(self):
        """The outcome of each run on the day that it stops."""
        return Outcome(*map(self.select_stop_day, self.daily))

    @property
    def is_shipped(self):
        return self.final.decision == Decision.SHIP

    @property
    def losses(self):
        """The shortfall of the chosen or leading variant from the best one."""
        return self.lifts.max(1) - self._chosen_lifts

    @property
    def false_winner_rate(self):
        """Of tests that name a treatment that is no better, or a control that is not the best."""
        is_correct = np.where(
            self.final.variant > 0, self._chosen_lifts > 0, self.lifts[:, 1:].max(1) < 0
        )
        return np.mean((self.final.status == Status.WINNER) & ~is_correct)

    @property
    def invalid_rate(self):
        return (self.daily.status == Status.INVALID).any(1).mean()

    def select_stop_day(self, values):
        return values[np.arange(len(values)), self.stop_days - 1]

    @property
    def _chosen_lifts(self):
        return self.lifts[np.arange(len(self.lifts)), self.final.variant]


def simulate_runs(
    traffic, lifts, run_count=RUN_COUNT, day_count=60, seed=0, record=None, decay=1.0, **design
):
    """Return the daily outcomes of simulated tests.

    Args:
        traffic: `NewVisitors` or `ReturningUsers`.
        lifts: The treatments' true lifts, or a function of a generator and a shape that draws them.
        record: A function of the daily `Evaluation` whose result becomes `Runs.extras`.
        decay: A factor on the lifts, for each day.
        **design: Options of `DesignSpec`.
    """
    rng, shape = np.random.default_rng(seed), (run_count, traffic.variant_count - 1)
    lifts = lifts(rng, shape) if callable(lifts) else np.broadcast_to(lifts, shape)
    lifts = np.insert(lifts.astype(float), 0, 0, axis=1)
    chunk_count, chunks = 1 + lifts.size * day_count // _CELLS_PER_CHUNK, []
    for chunk in np.array_split(lifts, chunk_count):
        aggregates = traffic.simulate(rng, chunk[:, None] * np.reshape(decay, (-1, 1)), day_count)
        history = evaluate_history(aggregates, traffic.kind, **traffic.design | design)
        chunks.append((*history.outcome, record(history) if record else np.zeros(len(chunk))))
    *codes, extras = map(np.concatenate, zip(*chunks, strict=True))
    return Runs(lifts, Outcome(*codes), extras)


def make_normal_lifts(deviation, center=0.0):
    """Return a sampler of lifts whose logs are Normal."""
    return lambda rng, shape: np.expm1(rng.normal(np.log1p(center), deviation, shape))


def draw_fat_tailed_lifts(rng, shape):
    """Return lifts whose logs are 2% times Student's t with 3 degrees of freedom."""
    return np.expm1((0.02 * rng.standard_t(3, shape)).clip(-2, 2))


def make_equal_variants(variant_count, **fields):
    """Return new visitors who are split equally among `variant_count` variants."""
    return NewVisitors(shares=(1 / variant_count,) * variant_count, **fields)
