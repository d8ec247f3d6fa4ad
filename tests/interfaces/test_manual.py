"""The manual and the help agree with the code. `make docs` rewrites outputs and option tables."""

import importlib.util
import inspect
import re
from pathlib import Path

import manual
import pytest
from matplotlib import pyplot

import bayeslift as bl
from bayeslift import limits
from bayeslift.cli.commands import COMMANDS
from bayeslift.cli.help_text import EXAMPLES

REFERENCE = (manual.ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@each_page
def test_examples_print_what_they_show(page, tmp_path, monkeypatch, require_dependency):
    text = page.read_text(encoding="utf-8")
    if "import pymc" in text:
        require_dependency(importlib.util.find_spec("pymc"), "PyMC")
    monkeypatch.chdir(tmp_path)
    assert manual.PageRunner(page).render_page() == text
    pyplot.close("all")
    for image_name in re.findall(r"\]\(images/([^)]+)", text):
        assert Path(image_name).exists(), "no example on the page saves this image"


@each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_help_examples_run(run_command):
    Path("history.csv").write_text("lift,se\n2%,1%\n-1%,2%\n4%,1.5%\n")
    for name in dict.fromkeys(["simulate", *EXAMPLES]):  # simulate writes the others' tables
        for command_line in re.findall(
            r"bayeslift (?!serve)(.*)", EXAMPLES[name].replace("\\\n", "")
        ):
            result = run_command(command_line)
            assert result.status == 0, f"{command_line}: {result.stderr}"


def test_reference_names_everything_public():
    flags = {flag for command in COMMANDS.values() for flag in command.collect_flags()}
    result = bl.compare({"A": bl.BinomialData(9, 1), "B": bl.BinomialData(9, 2)})
    attributes = {
        name
        for instance in (result["B"], result["B"].lift, result.verdict)
        for name in dir(instance)
        if not name.startswith("_")
    }
    parameters = {
        name
        for function in (bl.compare, bl.analyze)
        for name in inspect.signature(function).parameters
    }
    names = {*bl.__all__, *bl.plots.__all__, *COMMANDS, *flags, *attributes, *parameters}
    assert not names - set(re.findall(r"[\w-]+", REFERENCE))


def test_reference_states_each_limit():
    section = REFERENCE.partition("## Limits")[2]
    stated = {
        float(f"1e{exponent}") if exponent else float(number.replace(",", ""))
        for exponent, number in re.findall(r"\| (?:10\^(\d+)|([\d,]+)) \|", section)
    }
    assert stated == {value for name, value in vars(limits).items() if name.startswith("MAX_")}
