"""The declaration of an option, from which its parser, help, flag and TOML key all derive."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, NoReturn, dataclass_transform

from bayeslift.errors import InputError, format_list, make_unknown_name_error
from bayeslift.messages import Option

# Values by field name.
Options = dict[str, Any]
# A parser accepts text, a TOML value or its own result, and names the option in its errors.
Parser = Callable[[Any, Option], Any]


class Declaration(NamedTuple):
    """How one field of a spec is set.

    Attributes:
        metavar: A placeholder or example of the value; None for a boolean switch.
        description: One line of help.
        parse_element: The parser of the value, or of one of its elements if it is repeatable.
        default: The value if the option is not stated.
        is_repeatable: Whether the field is a tuple of values.
        parse_elements: The parser of that tuple, where its elements depend on each other.
        negation: The help for the value False, where False differs from leaving the field unset.
        is_path: Whether an experiment file gives the value relative to its own directory.
    """

    metavar: str | None
    description: str
    parse_element: Parser
    default: object = None
    is_repeatable: bool = False
    parse_elements: Parser | None = None
    negation: str | None = None
    is_path: bool = False

    def parse_value(self, value: object, option: Option) -> Any:
        """Return the field's value. A repeatable option accepts a list or a single element."""
        if self.parse_elements:
            return self.parse_elements(value, option)
        if self.is_repeatable:
            return tuple(self.parse_element(element, option) for element in ensure_list(value))
        return False if value is False and self.negation else self.parse_element(value, option)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Spec:
    """A frozen set of options, each of which is parsed on construction. None is the default.

    A subclass is a dataclass, so `dataclasses.replace` applies to it. It inherits its methods,
    since generating them for so many fields would slow every start of the command. An instance
    stores only the fields that differ from their defaults, which are class attributes.
    """

    declarations: ClassVar[Mapping[str, Declaration]]
    _defaults: ClassVar[Mapping[str, object]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, init=False, repr=False, eq=False)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._defaults = {field.name: field.default for field in fields}
        cls.declarations = {
            field.name: field.metadata[Declaration] for field in fields if field.metadata
        }

    def __init__(self, /, **options: Any) -> None:
        for name, value in options.items():
            if name not in self._defaults:
                raise make_unknown_name_error("option", name, sorted(self.declarations))
            default = self._defaults[name]
            if value is None or value is default:
                continue
            if name in self.declarations:
                value = self.declarations[name].parse_value(value, Option(name))
            if value != default:
                vars(self)[name] = value
        self._validate_options()

    def _validate_options(self) -> None:
        """Raise `InputError` if the options contradict each other."""

    def get_stated_options(self) -> Options:
        """Return the options that are not at their default, in the order of their declaration."""
        stated = vars(self)
        return {name: stated[name] for name in self.declarations if name in stated}

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        stated = vars(self)
        arguments = (f"{name}={stated[name]!r}" for name in self._defaults if name in stated)
        return f"{type(self).__name__}({', '.join(arguments)})"


def pop_options(options: Options, names: Iterable[str]) -> Options:
    """Remove the entries that have one of `names` from `options`, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def ensure_list(value: object) -> list[Any]:
    """Return the elements of a repeatable option, which may be given as a single value."""
    return list(value) if isinstance(value, list | tuple) else [value]


def declare_option(metavar: str | None, description: str, parse: Parser, **traits: Any) -> Any:
    """Return a dataclass field with a `Declaration`; `traits` are its further attributes."""
    if traits.get("is_repeatable"):
        traits["default"] = ()
    declaration = Declaration(metavar, description, parse, **traits)
    return dataclasses.field(default=declaration.default, metadata={Declaration: declaration})


def declare_choice(description: str, choices: Sequence[str], default: str | None = None) -> Any:
    """Return a field whose value is one of `choices`."""
    parse = functools.partial(parse_choice, choices=choices)
    return declare_option("|".join(choices), description, parse, default=default)


def declare_column(description: str, **traits: Any) -> Any:
    """Return a field whose value is the name of a column."""
    return declare_option("COL", description, parse_text, **traits)


def declare_switch(description: str, *, negation: str | None = None) -> Any:
    """Return a boolean field. With `negation` it has three states, and defaults to None."""
    default = None if negation else False
    return declare_option(None, description, _parse_boolean, default=default, negation=negation)


def parse_text(value: object, option: Option) -> str:
    """Return a name or other text. A number is accepted, since pandas allows it as a name."""
    is_scalar = isinstance(value, str | os.PathLike) or hasattr(value, "__float__")
    if not is_scalar or hasattr(value, "columns"):
        raise InputError(option, f" takes one name or text; got a {type(value).__name__}.")
    return str(value)


def parse_choice(value: object, option: Option, choices: Sequence[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(option, f" must be one of {format_list(choices)}; got {value!r}.")
    return value


def _parse_boolean(value: object, option: Option) -> bool:
    if type(value).__name__ != "bool":  # Python's or NumPy's
        raise InputError(option, f" must be true or false; got {value!r}.")
    return bool(value)
