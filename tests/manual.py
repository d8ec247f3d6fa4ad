"""Runs the examples of the manual. As a script, it rewrites their outputs and pictures.

    python tests/manual.py [PAGE...]

A `python` block must run. A `pycon` block and a `console` block must also print what they show,
where `...` matches anything and a command shown without output may print anything. A command must
succeed, unless its output is an error or it has `--fail-on`. A `toml` block is saved under the
name in its first line. Each page runs in an empty directory. The table below a comment
`<!-- options: SPEC... -->` is generated from the declarations of those spec types.
"""

import contextlib
import doctest
import io
import math
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from bayeslift import spec
from bayeslift.cli import main
from bayeslift.cli.flags import list_flags
from bayeslift.spec import output, planning

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(python|pycon|console|toml)\n(.*?)^```$")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")
OPTION_TABLE = re.compile(r"(?m)^(<!-- options: (.*) -->\n\n)(?:\|.*\n)+")
SPEC_TYPES = vars(spec) | vars(output) | vars(planning)
ERROR_PREFIX = "bayeslift: error:"
# NumPy does not promise stable random streams, and these pages show Monte Carlo estimates.
MONTE_CARLO_PAGES = ("planning.md",)


def run_example_command(command, expects_error=False):
    """Return what `command` prints on standard output and standard error."""
    program, *arguments = shlex.split(command.replace("\\\n", ""))
    assert program == "bayeslift"
    stream = io.StringIO()
    with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        status = main(arguments)
    expected_statuses = (2,) if expects_error else (0, 3)
    assert status in expected_statuses, f"{command}\n{stream.getvalue()}"
    return stream.getvalue()


def matches_approximately(expected, actual):
    """Return whether the words are equal, and the numbers equal within Monte Carlo error."""
    expected, ellipsis, _ = expected.partition("...\n")
    expected_tokens, actual_tokens = (
        re.findall(r"\d[\d,]*\.?\d*|[^\d\s]+", text) for text in (expected, actual)
    )
    has_equal_length = ellipsis or len(expected_tokens) == len(actual_tokens)
    return has_equal_length and all(map(matches_token, expected_tokens, actual_tokens))


def matches_token(expected, actual):
    if not (expected[0].isdigit() and actual[0].isdigit()):
        return expected == actual
    decimal_count = len(expected.partition(".")[2])
    return math.isclose(
        *(float(token.replace(",", "")) for token in (expected, actual)),
        rel_tol=0.04,
        abs_tol=10 ** (1 - decimal_count) if decimal_count else 1.5,
    )


def render_option_table(match):
    rows = [("Keyword", "Flag", "Meaning")]
    for spec_type in map(SPEC_TYPES.get, match[2].split()):
        is_of_metric = spec_type is spec.Metric
        for flag in list_flags(spec_type, excluded=["data", "column"], is_of_metric=is_of_metric):
            usage = f"{flag.text} {flag.metavar or ''}".strip()
            meaning = flag.description + ("; repeatable" if flag.declaration.is_repeatable else "")
            keyword = flag.name + ("=False" if flag.is_negation else "")
            rows.append((f"`{keyword}`", f"`{usage}`", meaning))
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in rows]
    return match[1] + "".join([lines[0], "|---|---|---|\n", *lines[1:]])


class PageRunner:
    """Runs one page's examples in the working directory. They share one Python namespace."""

    def __init__(self, page):
        self.page = page
        self.namespace = {}

    def render_page(self):
        """Return the page's text, with the outputs that its examples give now."""
        text = OPTION_TABLE.sub(render_option_table, self.page.read_text(encoding="utf-8"))
        return BLOCK.sub(self.render_block, text)

    def render_block(self, match):
        language, text = match.groups()
        if language == "python":
            exec(compile(text, self.page.name, "exec"), self.namespace)
        elif language == "toml":
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text, encoding="utf-8")
        elif language == "console":
            text = COMMAND.sub(self.render_command, text)
        else:
            text = "".join(map(self.render_statement, doctest.DocTestParser().get_examples(text)))
        return f"```{language}\n{text}```"

    def render_command(self, match):
        command, expected = match.groups()
        actual = run_example_command(command, expects_error=expected.startswith(ERROR_PREFIX))
        return f"$ {command}\n{expected and self.select_output(expected, actual)}"

    def render_statement(self, example):
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            exec(compile(example.source, self.page.name, "single"), self.namespace)
        source = example.source.rstrip().replace("\n", "\n... ")
        printed = self.select_output(example.want, stdout.getvalue())
        return f">>> {source}\n" + re.sub(r"(?m)^\n", "", printed)

    def select_output(self, expected, actual):
        """Return `expected` if `actual` matches it, which keeps its ellipses; else `actual`."""
        is_match = doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS) or (
            self.page.name in MONTE_CARLO_PAGES and matches_approximately(expected, actual)
        )
        return expected if is_match else actual


def capture_report_screenshot(path):
    from playwright.sync_api import sync_playwright

    run_example_command("bayeslift demo --report demo.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--disable-component-update"],
        )
        page = browser.new_page(viewport={"width": 960, "height": 1_080})
        page.goto(Path("demo.html").resolve().as_uri())
        page.screenshot(path=path)


def rewrite_page(page):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        page.write_text(PageRunner(page).render_page(), encoding="utf-8")
        if page.name == "README.md":
            capture_report_screenshot("report.png")
        for image_path in Path().glob("*.png"):
            shutil.copy(image_path, ROOT / "docs" / "images")


if __name__ == "__main__":
    import matplotlib as mpl

    mpl.use("agg")
    for page in [Path(argument).resolve() for argument in sys.argv[1:]] or PAGES:
        rewrite_page(page)
