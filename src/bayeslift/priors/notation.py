"""The text notation of priors, shared by the command line, experiment files and the web page."""

import re

from bayeslift.errors import InputError
from bayeslift.parsing import parse_number
from bayeslift.priors.lift import LiftPrior
from bayeslift.priors.value import BetaPrior, GammaPrior, RevenuePrior, ValuePrior

_MEAN_AND_RANGE = re.compile(r"([^,]+)(?:,([^,]+?)\.\.([^,]+))?")
_TERM_SEPARATOR = re.compile(r"\+(?=\s*[a-z])")  # not the sign of an exponent, as in 1e+3


def parse_prior(text: str) -> ValuePrior | LiftPrior:
    """Parse the text notation of a prior.

    Args:
        text: `rate:MEAN[,LOW..HIGH]`, `orders:MEAN[,LOW..HIGH]`, `beta:ALPHA,BETA`,
            `gamma:ALPHA,BETA`, a prior on the rate and one on orders joined by `+`, `lift:BOUND`,
            or the path of a `.json` file that `LiftPrior.save` wrote.

    Returns:
        The prior.

    Example:
        >>> parse_prior("beta:2,38")
        BetaPrior(alpha=2.0, beta=38.0)
    """
    if text.lower().endswith(".json"):
        return LiftPrior.load(text)
    name, _, arguments = text.partition(":")
    if name == "lift":
        return LiftPrior.within(arguments)
    match [_parse_term(term.strip()) for term in _TERM_SEPARATOR.split(text)]:
        case [prior]:
            return prior
        case [BetaPrior() as buyers, GammaPrior() as order_value] | [
            GammaPrior() as order_value,
            BetaPrior() as buyers,
        ]:
            return RevenuePrior(buyers, order_value)
    raise InputError(
        f"Cannot parse the prior {text!r}. Join one prior on the rate and one on orders, as in "
        "rate:5%+orders:60."
    )


def format_prior(prior: object) -> str:
    """Return the text that `parse_prior` turns into `prior`, or into an equivalent one.

    Raises:
        InputError: If the prior has no notation: a mapping, or a `LiftPrior` without a file.
    """
    match prior:
        case BetaPrior(alpha, beta):
            return f"beta:{alpha:.15g},{beta:.15g}"
        case GammaPrior(alpha, beta):
            return f"gamma:{alpha:.15g},{beta:.15g}"
        case RevenuePrior(buyers, order_value) if buyers or order_value:
            return "+".join(format_prior(term) for term in (buyers, order_value) if term)
        case LiftPrior(notation=str(notation)):
            return notation
    raise InputError(
        f"The prior {prior!r} has no text notation. Give all variants one prior; save a LiftPrior "
        "to a .json file, and load it from there."
    )


def _parse_term(text: str) -> BetaPrior | GammaPrior:
    name, _, arguments = text.partition(":")
    subject = f"Each parameter of the prior {text!r}"
    if name in ("beta", "gamma") and arguments.count(",") == 1:
        alpha, beta = (parse_number(argument, subject) for argument in arguments.split(","))
        return (BetaPrior if name == "beta" else GammaPrior)(alpha, beta)
    if name in ("rate", "orders") and (match := _MEAN_AND_RANGE.fullmatch(arguments)):
        mean, *bounds = (parse_number(group, subject) for group in match.groups() if group)
        likely_range = (bounds[0], bounds[1]) if bounds else None
        return (BetaPrior if name == "rate" else GammaPrior).about(mean, likely_range)
    raise InputError(
        f"Cannot parse the prior {text!r}. Write rate:5%, rate:5%,4%..6%, orders:60, "
        "orders:60,40..90, lift:10%, beta:100,100 or gamma:2,60, or the path of a learned prior's "
        ".json file."
    )
