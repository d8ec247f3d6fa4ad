"""Priors on a variant's value and on the lift, and their text notation."""

from collections.abc import Mapping
from typing import TypeAlias

from bayeslift.priors.lift import LiftPrior
from bayeslift.priors.notation import format_prior, parse_prior
from bayeslift.priors.value import (
    DEFAULT_ORDER_SHAPE,
    BetaPrior,
    GammaPrior,
    RevenuePrior,
    ValuePrior,
)

# A mapping gives each variant, by name, a prior of its own.
Prior: TypeAlias = ValuePrior | LiftPrior | Mapping[str, ValuePrior]

__all__ = [
    "DEFAULT_ORDER_SHAPE",
    "BetaPrior",
    "GammaPrior",
    "LiftPrior",
    "Prior",
    "RevenuePrior",
    "ValuePrior",
    "format_prior",
    "parse_prior",
]
