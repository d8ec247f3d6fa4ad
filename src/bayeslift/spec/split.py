"""The planned split of traffic: steady, a ramp of dated phases, or varying."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from bayeslift.errors import InputError, format_list
from bayeslift.messages import Option
from bayeslift.parsing import parse_number
from bayeslift.spec.declaration import ensure_list
from bayeslift.spec.table import parse_day

Split = tuple[float, ...] | Mapping[str, float]

_VARYING = "varying"
# After a day number the weights must have their own separator, since "50:25:25" is a steady split.
_DATED_PHASE = re.compile(r"(\d{4}-\d\d-\d\d|-?\d{1,5}(?:\.\d+)?(?=:.*[,/])):(.+)", re.DOTALL)


@dataclass(frozen=True)
class SplitPhase:
    """The planned split from one day on.

    Attributes:
        weights: In the order of the variants, or by name. None if the split varies without a plan.
        start: The first day of this phase of a ramp. None if it holds for the whole experiment.
    """

    weights: Split | None
    start: date | float | None = None

    def __str__(self) -> str:
        if self.weights is None:
            return _VARYING
        if isinstance(self.weights, Mapping):
            text = ",".join(f"{name}={weight:.15g}" for name, weight in self.weights.items())
        else:
            text = ",".join(f"{weight:.15g}" for weight in self.weights)
        if self.start is None:
            return text
        return f"{self.start}:{text}" if isinstance(self.start, date) else f"{self.start:g}:{text}"


def _parse_weights(value: object, option: Option) -> Split:
    """Return the weights of traffic, in order ("90,10") or by variant ("A=90,B=10")."""
    if isinstance(value, str) and "=" in value:
        pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", value, re.DOTALL)
        value = {name.strip(): weight for name, weight in pairs}
    elif isinstance(value, str):
        value = re.split(r"[,/:]", value)
    if isinstance(value, Mapping):
        return {str(name): parse_number(weight, option) for name, weight in value.items()}
    if not isinstance(value, Iterable):
        raise InputError(option, f" takes one weight for each variant; got {value!r}.")
    return tuple(parse_number(weight, option) for weight in value)


def parse_split_phase(value: object, option: Option) -> SplitPhase:
    """Return a phase, from weights, from "2026-03-09:50,50" or from "varying"."""
    if isinstance(value, SplitPhase):
        return value
    text = value.strip() if isinstance(value, str) else ""
    if text.casefold() == _VARYING:
        return SplitPhase(None)
    if match := _DATED_PHASE.fullmatch(text):
        return SplitPhase(_parse_weights(match[2], option), parse_day(match[1], option))
    return SplitPhase(_parse_weights(value, option))


def parse_split_phases(value: object, option: Option) -> tuple[SplitPhase, ...]:
    """Return the phases by start, from one phase, a list of its weights, or a list of phases."""
    elements = ensure_list(value)
    if isinstance(value, list | tuple) and any(map(_is_weight, elements)):
        elements = [value]
    phases = tuple(parse_split_phase(element, option) for element in elements)
    if len(phases) < 2:
        return phases
    starts = [phase.start for phase in phases if phase.start is not None]
    if len(set(starts)) < len(phases) or len({isinstance(start, date) for start in starts}) > 1:
        texts = [str(phase) for phase in phases]
        raise InputError(
            option,
            " can be repeated only for a ramp, in which each phase starts on its own day, as in "
            f"'2026-03-02:90,10' and '2026-03-09:50,50'; got {format_list(texts)}.",
        )
    by_start = dict(zip(starts, phases, strict=True))
    return tuple(by_start[start] for start in sorted(starts))


def _is_weight(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\d.e+%]+", value))
    return hasattr(value, "__float__")
