"""The controls of a form, derived from the declarations of its options."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from bayeslift.formatting import capitalize_first
from bayeslift.metrics import get_kind_names
from bayeslift.spec.conditions import Condition, format_values
from bayeslift.spec.declaration import Declaration
from bayeslift.web.forms import FALSE_VALUE, TRUE_VALUE, Form
from bayeslift.web.labels import get_hint, get_label
from bayeslift.web.previews import FilePreview

# The option whose column supplies the values of each of these.
_VALUE_SOURCES = {"control": "variant", "equals": "column"}
_UNSET_LABELS = {
    "column": "Choose a column",
    "variant": "Choose a column",
    "control": "Automatic",
    "kind": "Automatic",
    "lower_is_better": "Automatic",
}
_MAX_CONDITION_COUNT = 500


class OptionGroup(NamedTuple):
    """Entries of a select, as values with their text. Without a label they are at its top level."""

    label: str
    entries: Sequence[tuple[str, str]]


class Field(NamedTuple):
    """One labelled control, or one for each value if it is repeatable.

    Attributes:
        key: Its name in the query.
        values: The current values, with one empty value if there is none.
        groups: The entries of a select.
        suggestions: What a text field offers for completion.
        source_key: The field whose value is the label of the one group that applies.
    """

    key: str
    label: str
    hint: str
    widget: Literal["text", "select", "checkbox"]
    values: Sequence[str]
    error: str | None = None
    placeholder: str = ""
    is_repeatable: bool = False
    groups: Sequence[OptionGroup] = ()
    suggestions: Sequence[str] = ()
    source_key: str | None = None

    @property
    def is_in_use(self) -> bool:
        """Whether it has a value or an error, and so must not be hidden."""
        return any(self.values) or self.error is not None


def build_fields(
    form: Form,
    declarations: Mapping[str, Declaration],
    previews: Sequence[FilePreview] = (),
    key_prefix: str = "",
) -> dict[str, Field]:
    """Return the field of each declared option, by name. Choices come from `previews`."""
    return {
        name: _build_field(form, name, declaration, previews, key_prefix)
        for name, declaration in declarations.items()
    }


def _build_field(
    form: Form,
    name: str,
    declaration: Declaration,
    previews: Sequence[FilePreview],
    key_prefix: str,
) -> Field:
    key, metavar = key_prefix + name, declaration.metavar
    field = Field(
        key=key,
        label=get_label(name),
        hint=get_hint(name, declaration),
        widget="text",
        values=form.values.get(key, [""]),
        error=form.errors.get(key),
        is_repeatable=declaration.is_repeatable,
    )
    if metavar is None and not declaration.negation:
        return field._replace(widget="checkbox")
    groups = _list_groups(name, declaration, previews)
    if groups is None:
        is_example = metavar is not None and not metavar[0].isalpha()
        suggestions = _list_conditions(previews) if metavar == "COND" else []
        return field._replace(
            placeholder=f"e.g. {metavar}" if is_example else "",
            suggestions=[value for group in suggestions for value, _ in group.entries],
        )

    leading_entries = [("", _UNSET_LABELS.get(name, "Not set"))]
    if metavar is None:
        leading_entries.append((TRUE_VALUE, f"Yes, {declaration.description}"))
    if declaration.negation:
        answer = "No" if metavar is None else "None"
        leading_entries.append((FALSE_VALUE, f"{answer}, {declaration.negation}"))
    groups = [OptionGroup("", leading_entries), *groups]
    source_key = key_prefix + _VALUE_SOURCES[name] if name in _VALUE_SOURCES else None
    applicable_labels = ("", form.get_value(source_key)) if source_key else None
    offered = {
        value
        for group in groups
        if applicable_labels is None or group.label in applicable_labels
        for value, _ in group.entries
    }
    # A value from a choice or an experiment file need not be among those offered.
    leading_entries += [(value, value) for value in field.values if value not in offered]
    return field._replace(
        widget="select",
        groups=groups,
        source_key=source_key,
    )


def _list_groups(
    name: str, declaration: Declaration, previews: Sequence[FilePreview]
) -> list[OptionGroup] | None:
    """Return the entries from which an option's value is selected, or None if it is typed."""
    metavar = declaration.metavar
    if metavar is None:
        return []
    if name == "kind":
        return [OptionGroup("", [(kind, capitalize_first(kind)) for kind in get_kind_names()])]
    if "|" in metavar:
        return [OptionGroup("", [(c, capitalize_first(c)) for c in metavar.split("|")])]
    if not any(file.columns for file in previews):
        return None
    if name == "column" or metavar == "COL":
        return _list_columns(previews)
    if name == "exposure":
        return _list_conditions(previews)
    if name in _VALUE_SOURCES:
        is_list = name == "equals"
        return [
            OptionGroup(column, [(format_values([v]) if is_list else v, v) for v in values])
            for column, values in _collect_values(previews).items()
        ]
    return None


def _list_columns(previews: Sequence[FilePreview]) -> list[OptionGroup]:
    """Return each name once, grouped by file if the files have different columns."""
    groups, seen_names = [], set[str]()
    for file in previews:
        names = [
            name for name in dict.fromkeys(c.name for c in file.columns) if name not in seen_names
        ]
        seen_names.update(names)
        if names:
            groups.append(OptionGroup(file.name, [(name, name) for name in names]))
    return groups if len(groups) > 1 else [groups[0]._replace(label="")]


def _collect_values(previews: Sequence[FilePreview]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for column in (column for file in previews for column in file.columns if column.values):
        values[column.name] = list(dict.fromkeys([*values.get(column.name, []), *column.values]))
    return values


def _list_conditions(previews: Sequence[FilePreview]) -> list[OptionGroup]:
    groups, condition_count = [], 0
    for column, values in _collect_values(previews).items():
        condition_count += len(values)
        if condition_count > _MAX_CONDITION_COUNT:
            break
        entries = [(str(Condition(column, "=", (v,))), f"{column} is {v}") for v in values]
        groups.append(OptionGroup(column, entries))
    return groups
