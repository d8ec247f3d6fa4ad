"""Errors as the command shows them. All pass through `ErrorPrinter`, which redacts passwords."""

import json
import os
import shlex
import stat
import sys
import traceback
from collections.abc import Sequence
from typing import NamedTuple

from bayeslift.cli.arguments import Invocation
from bayeslift.cli.commands import COMMANDS
from bayeslift.cli.flags import spell_option
from bayeslift.errors import InputError
from bayeslift.messages import Option, spell_message
from bayeslift.redaction import redact_passwords
from bayeslift.spec.declaration import ensure_list


class ErrorPrinter(NamedTuple):
    """Prints the errors of one command line. `invocation` is None if that could not be parsed."""

    arguments: Sequence[str]
    invocation: Invocation | None = None

    @property
    def is_json(self) -> bool:
        """Whether the user asked for JSON, on the command line or in an experiment file."""
        options = self.invocation.unparsed_options if self.invocation else {}
        return "--json" in self.arguments or options.get("json") is True

    def spell_option(self, option: Option) -> str:
        """Return `option` as this command spells it."""
        command = COMMANDS.get(self.arguments[0]) if self.arguments else None
        positional = command.positional if command else None
        return spell_option(option, {positional.name: positional.metavar} if positional else {})

    def format_json(self, error: InputError) -> str:
        """Return the error object that `--json` prints."""
        choices = [
            {"description": description, "arguments": list(map(self._redact, arguments))}
            for description, arguments in self._list_choices(error)
        ]
        record = {"message": self._format_message(error.message), "choices": choices}
        return json.dumps({"error": record}, indent=2)

    def print_error(self, error: InputError) -> None:
        """Print one line on standard error, and the arguments of each choice below it."""
        self._print_lines(f"bayeslift: error: {self._format_message(error.message)}")
        self._print_choices(error)

    def print_bug(self, error: Exception) -> None:
        """Print the traceback of an exception that no input should cause."""
        self._print_lines(
            *self._redact("".join(traceback.format_exception(error))).splitlines(),
            "bayeslift: internal error: this is a bug in bayeslift. Please report the traceback.",
        )

    def can_prompt(self, error: InputError) -> bool:
        """Return whether a user at a terminal can select a choice, and the data be read again."""
        return bool(
            error.choices
            and not self.is_json
            and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
            and not any(map(_is_stream, self._list_sources()))
        )

    def prompt_for_choice(self, error: InputError) -> list[str] | None:
        """Return the arguments of the choice that the user selects, or None if the user quits."""
        self._print_lines(self._format_message(error.message))
        self._print_choices(error)
        choices = {
            str(number): arguments
            for number, (_, arguments) in enumerate(self._list_choices(error), start=1)
        }
        prompt = f"Choose from 1 to {len(choices)}, or press Enter to quit: "
        while True:
            print(prompt, end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline().strip()
            if answer in choices:
                self._print_lines(f"Next time, add: {self._redact(shlex.join(choices[answer]))}")
            if answer in choices or not answer:
                return choices.get(answer)

    def _print_choices(self, error: InputError) -> None:
        for number, (description, arguments) in enumerate(self._list_choices(error), start=1):
            self._print_lines(
                f"  {number}. {description}", f"       {self._redact(shlex.join(arguments))}"
            )

    def _list_choices(self, error: InputError) -> list[tuple[str, list[str]]]:
        invocation = self.invocation or Invocation("", self.arguments, {})
        return [
            (self._format_message(choice.description), invocation.spell_choice(choice))
            for choice in error.choices
        ]

    def _list_sources(self) -> list[str]:
        options = self.invocation.unparsed_options if self.invocation else {}
        return [
            str(source)
            for name in ("data", "events")
            for source in ensure_list(options.get(name, []))
        ]

    def _format_message(self, message: str) -> str:
        return self._redact(spell_message(message, self.spell_option))

    def _redact(self, text: str) -> str:
        return redact_passwords(text, [*self.arguments, *self._list_sources()])

    @staticmethod
    def _print_lines(*lines: str) -> None:
        """Print `lines` with control characters escaped, since they can come from the data."""
        for line in lines:
            escaped = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
            print(escaped, file=sys.stderr)


def _is_stream(source: str) -> bool:
    """Return whether `source` can be read only once."""
    exists = os.path.exists(source)  # noqa: PTH110 (pathlib raises for a name that is too long)
    return source == "-" or (exists and stat.S_ISFIFO(os.stat(source).st_mode))  # noqa: PTH116
