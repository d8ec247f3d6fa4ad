"""The values of a form, as its URL holds them, and their conversion to and from options.

A field's key is its option's name. In a repeated group it is `group.index.name`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from bayeslift.errors import InputError
from bayeslift.messages import Option
from bayeslift.spec.declaration import Declaration, Options, ensure_list
from bayeslift.spec.experiment_file import list_prior_paths
from bayeslift.spec.job import JobSpec, flatten_specs
from bayeslift.spec.notation import serialize_options
from bayeslift.web.labels import format_message
from bayeslift.web.workspace import Workspace

METRIC_GROUP = "metric"
TRUE_VALUE = "true"
FALSE_VALUE = "__false__"  # distinct from a variant or a column that is named "false"

_GROUP_KEY = re.compile(r"([a-z]+)\.([0-9]{1,6})\.(\w+)")


class FormChoice(NamedTuple):
    """A button that submits `items`, which are the form's keys and values with a choice applied."""

    description: str
    items: Sequence[tuple[str, str]]


@dataclass
class Form:
    """What the user entered, and what is wrong with it.

    Attributes:
        values: The non-empty values of each field.
        errors: A message for each invalid field.
        general_error: A message that belongs to no field, or the evidence for `choices`.
        choices: The ways to resolve `general_error`.
    """

    values: dict[str, list[str]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    general_error: str | None = None
    choices: Sequence[FormChoice] = ()

    @classmethod
    def from_items(cls, items: Iterable[tuple[str, str]]) -> Self:
        """Return the form of a query. Empty groups are dropped, and the others renumbered."""
        values: dict[str, list[str]] = {}
        indexes: dict[str, dict[str, int]] = {}
        for key, value in items:
            if not value.strip():
                continue
            if match := _GROUP_KEY.fullmatch(key):
                group_indexes = indexes.setdefault(match[1], {})
                index = group_indexes.setdefault(match[2], len(group_indexes))
                key = make_group_key(match[1], index, match[3])
            values.setdefault(key, []).append(value.strip())
        return cls(values)

    @classmethod
    def from_job(cls, job: JobSpec) -> Self:
        """Return the form that states `job`, apart from its main files and its outputs."""
        options = serialize_options(flatten_specs(job.source, job.experiment))
        options.pop("data", None)
        for index, metric in enumerate(options.pop("metrics", [])):
            if metric.pop("higher_is_better", False):  # one field holds both directions
                metric["lower_is_better"] = False
            options |= {make_group_key(METRIC_GROUP, index, k): v for k, v in metric.items()}
        return cls(
            {key: list(map(_format_value, ensure_list(value))) for key, value in options.items()}
        )

    @property
    def has_errors(self) -> bool:
        """Whether anything is wrong."""
        return bool(self.errors or self.general_error)

    def get_value(self, key: str) -> str:
        """Return the value of a field that has at most one."""
        return self.values.get(key, [""])[0]

    def list_items(self) -> list[tuple[str, str]]:
        """Return each key with each of its values."""
        return [(key, value) for key, values in self.values.items() for value in values]

    def format_query(self) -> str:
        """Return the query string that holds the values."""
        return urlencode(self.list_items())

    def count_groups(self, group: str) -> int:
        """Return the number of members of a repeated group."""
        matches = filter(None, map(_GROUP_KEY.fullmatch, self.values))
        return len({match[2] for match in matches if match[1] == group})

    def add_error(self, key: str, message: str) -> None:
        """Record `message` for a field, unless it already has one."""
        self.errors.setdefault(key, format_message(message))

    def add_input_error(self, error: InputError, field_keys: Iterable[str]) -> None:
        """Record `error` beside the first of `field_keys` that it refers to, if there is one."""
        known_keys = set(field_keys)
        options = (part for part in error.message.parts if isinstance(part, Option))
        key = next((key for key in map(get_option_key, options) if key in known_keys), None)
        if key is None:
            self.general_error = format_message(error.message)
        else:
            self.add_error(key, error.message)

    def parse_options(
        self,
        declarations: Mapping[str, Declaration],
        workspace: Workspace,
        metric_index: int | None = None,
    ) -> Options:
        """Return the parsed options that have a value, and record an error for each invalid one."""
        options = {}
        for name, declaration in declarations.items():
            key = get_option_key(Option(name, metric_index=metric_index))
            if key not in self.values:
                continue
            try:
                parsed = [_parse_value(name, declaration, v, workspace) for v in self.values[key]]
            except InputError as error:
                self.add_error(key, error.message)
            else:
                options[name] = parsed if declaration.is_repeatable else parsed[0]
        return options


def make_group_key(group: str, index: int | str, name: str) -> str:
    """Return the key of the field `name` in one member of a repeated group."""
    return f"{group}.{index}.{name}"


def get_option_key(option: Option) -> str:
    """Return the key of the field that sets `option`."""
    if option.name == "metrics":
        return make_group_key(METRIC_GROUP, option.metric_index or 0, "column")
    if option.metric_index is None:
        return option.name
    return make_group_key(METRIC_GROUP, option.metric_index, option.name)


def _parse_value(name: str, declaration: Declaration, text: str, workspace: Workspace) -> Any:
    if text == FALSE_VALUE and declaration.negation:
        return False
    if declaration.metavar is None:
        return declaration.parse_element(text == TRUE_VALUE or text, Option(name))
    if list_prior_paths({name: text}):  # parsing opens the file
        text = str(workspace.confine_path(text))
    return declaration.parse_element(text, Option(name))


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return TRUE_VALUE if value else FALSE_VALUE
    return str(value)
