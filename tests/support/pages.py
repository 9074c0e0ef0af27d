"""Runs a manual page's fenced examples in order, and compares what they print with what the page shows.

docs/development.md says what each kind of block does.
"""

import doctest
import io
import os
import re
import shlex
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

import scalers
from scalers.cli.main import main
from scalers.config import read_config
from tests.support.cli import scalers as command

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SLOW_PAGES = [ROOT / "docs/tutorial.md", ROOT / "docs/guides/clusters.md"]

_BLOCK = re.compile(
    r"(?P<skipped><!-- not run: [^\n]*-->\n)?^```(?P<language>\w+)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ (?P<line>(?:[^\n]*\\\n)*[^\n]*)\n(?P<output>(?:(?!\$ )[^\n]*\n)*)", re.MULTILINE)
_FILE_NAME = re.compile(r"# (\S+\.(?:py|toml))\n")
_PROGRESS = re.compile(r"^.*: [\d,]+ of [\d,]+ tasks? done\n", re.MULTILINE)
# Artifact ids, times, sizes and dates of creation depend on the machine and on its libraries.
_VOLATILE = re.compile(r"\b[0-9a-f]{16}\b|[\d.,…]+ (?:s|[kMG]?B)\b|\d{4}-\d\d-\d\dT[\d:.+]+Z?")
_SECONDS = re.compile(r"(?<= in )[\d.,]+(?= s$)", re.MULTILINE)
_SHOWN_FOLDER = "/home/me"


class Output(NamedTuple):
    """What an example printed, and the span of the page that shows it."""

    printed: str
    start: int
    end: int


def examples(text):
    blocks = _BLOCK.finditer(text)
    return [block for block in blocks if block["language"] in _RUNNERS and not block["skipped"]]


def check_page(page, monkeypatch):
    """With SCALERS_UPDATE_DOCS set, a page that is wrong gets all its outputs anew, so their ids agree."""
    monkeypatch.syspath_prepend(Path.cwd())
    text, names = page.read_text(), {"__name__": "__main__"}
    if "scalers-demo/" in text:
        command("demo")

    outputs = [output for block in examples(text) for output in _RUNNERS[block["language"]](block, names)]
    pairs = [(text[output.start : output.end], _tidy(output.printed)) for output in outputs]
    if wrong := [pair for pair in pairs if not _agree(*pair)]:
        shown, printed = wrong[0]
        assert os.environ.get("SCALERS_UPDATE_DOCS"), f"the page shows\n{shown}\nbut it prints\n{printed}"
        for output in reversed(outputs):
            text = text[: output.start] + _tidy(output.printed) + text[output.end :]
        page.write_text(text)


def _tidy(printed):
    printed = _SECONDS.sub("…", _PROGRESS.sub("", printed)).replace(str(Path.cwd()), _SHOWN_FOLDER)
    return "".join(line.rstrip() + "\n" for line in printed.rstrip().splitlines())


def _agree(shown, printed):
    shown, printed = (_VOLATILE.sub("?", text) for text in (shown, printed))
    return shown.split() == printed.split()


def _run_python(block, names):
    if file := _FILE_NAME.match(block["code"]):
        Path(file[1]).write_text(block["code"])
        return []
    with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("always", scalers.ScalersWarning)
        warnings.showwarning = _print_warning
        exec(block["code"], names)
    return [] if block["output"] is None else [Output(printed.getvalue(), *block.span("output"))]


def _print_warning(message, category, *_):
    print(
        f"{category.__name__}: {message}",
        file=sys.stdout if category is scalers.ScalersWarning else sys.stderr,
    )


def _run_doctest(block, names):
    test = doctest.DocTestParser().get_doctest(block["code"], names, "the page", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, clear_globs=False).failed
    names.update(test.globs)
    return []


def _run_toml(block, names):
    file = _FILE_NAME.match(block["code"])
    path = Path(file[1] if file else "example.toml")
    path.write_text(block["code"])
    read_config(str(path))
    return []


def _run_shell(block, names):
    for line in block["code"].replace("\\\n", "").splitlines():
        if line.startswith("scalers "):
            command(*shlex.split(line, comments=True)[1:])
    return []


def _run_console(block, names):
    """A command may fail only if the next one is `echo $?`."""
    outputs, code, offset = [], 0, block.start("code")
    for entry in _COMMAND.finditer(block["code"]):
        program, *arguments = shlex.split(entry["line"].replace("\\\n", ""), comments=True)
        if entry["line"] == "echo $?":
            printed, code = str(code), 0
        else:
            assert (program, code) == ("scalers", 0), (entry["line"], outputs[-1:])
            result = CliRunner().invoke(main, arguments, catch_exceptions=False, prog_name="scalers")
            printed, code = result.output, result.exit_code
        outputs.append(Output(printed, offset + entry.start("output"), offset + entry.end("output")))
    assert code == 0, outputs[-1].printed
    return outputs


_RUNNERS = {
    "python": _run_python,
    "pycon": _run_doctest,
    "toml": _run_toml,
    "sh": _run_shell,
    "console": _run_console,
}
