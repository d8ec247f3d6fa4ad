"""Signatures and docstrings of functions that take declared options as `**options`."""

import inspect
from collections.abc import Callable, Collection, Mapping
from itertools import chain
from typing import Any, TypeVar

from bayeslift.spec.declaration import Declaration

Function = TypeVar("Function", bound=Callable[..., Any])


def document_options(
    *declaration_groups: Mapping[str, Declaration], excluded: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Return a decorator that lists the declared options in `help` and in completions.

    They replace `**options` in the signature of a function or a class, and the line `{options}` in
    its docstring. An option that is also a named parameter keeps its own description.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        entries = []
        for name, declaration in chain(*(group.items() for group in declaration_groups)):
            if name not in excluded and name not in signature.parameters:
                kind = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(name, kind, default=declaration.default))
                entries.append(f"    {name}: {_describe_keyword(declaration)}")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        docstring = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = docstring.replace("    {options}", "\n".join(entries))
        return function

    return decorate


def _describe_keyword(declaration: Declaration) -> str:
    """Return the help of an option as a Python keyword, in sentences."""
    metavar = declaration.metavar
    sentences = [declaration.description if metavar else f"True: {declaration.description}"]
    if metavar and not metavar.isalpha():
        sentences.append(f"{'One of' if '|' in metavar else 'As in'} {metavar!r}")
    if declaration.is_repeatable:
        sentences.append("One value, or a list")
    if declaration.negation:
        sentences.append(f"False: {declaration.negation}")
    return " ".join(f"{sentence}." for sentence in sentences)
