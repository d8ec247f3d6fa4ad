"""The names of variants, and which of them is the control."""

from collections.abc import Iterable, Sequence

from bayeslift.errors import InputError, format_list, make_unknown_name_error
from bayeslift.limits import MAX_VARIANTS


def parse_variant_names(keys: Iterable[object]) -> tuple[str, ...]:
    """Return `keys` as distinct strings, of which there are from 2 to `MAX_VARIANTS`."""
    names = tuple(map(str, keys))
    if not 2 <= len(names) <= MAX_VARIANTS:
        raise InputError(f"A test needs from 2 to {MAX_VARIANTS} variants; got {len(names)}.")
    if len(set(names)) < len(names):
        raise InputError(f"Each variant needs a distinct name; got {format_list(names)}.")
    return names


def order_control_first(names: Sequence[str], control: str | bool | None) -> tuple[str, ...]:
    """Return `names` with `control` first, or unchanged if it is not a name.

    Letter case is ignored where that leaves one match.
    """
    if not isinstance(control, str):
        return tuple(names)
    if control not in names:
        matches = [name for name in names if name.casefold() == control.strip().casefold()]
        if len(matches) != 1:
            raise make_unknown_name_error("variant to use as the control named", control, names)
        control = matches[0]
    return (control, *(name for name in names if name != control))
