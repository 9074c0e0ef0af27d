"""The manual's reference leaves nothing out, and agrees with the code."""

import inspect
import re
from functools import reduce

import click
import msgspec
import pytest

import scalers
from scalers import config, notices
from scalers.cli.main import main
from scalers.formula import stored
from scalers.model import slots
from scalers.parquet import footer, recode, schema
from scalers.stats import counts, numbers, summary
from scalers.steps import METHODS, means, onehot, ranks
from tests.support.pages import PAGES, ROOT

FITTED_INTERNALS = {"fits", "training", "read_statistics", "plan", "transformer"}
FITTED_MEMBERS = [
    name for name in vars(scalers.FittedScaler) if name[0] != "_" and name not in FITTED_INTERNALS
]
PUBLIC_NAMES = [
    *scalers.__all__,
    *(f"FittedScaler.{name}" for name in FITTED_MEMBERS),
    *(f"formula.{name}" for name in scalers.formula.__all__),
    *(f"sklearn.{name}" for name in scalers.sklearn.__all__),
]


def reference(name):
    return (ROOT / f"docs/reference/{name}.md").read_text()


def undocumented(names, page):
    return [name for name in names if not re.search(rf"[` \[]{re.escape(name)}[` \].]", reference(page))]


def public(name):
    return reduce(getattr, name.split("."), scalers)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_page_is_in_the_menu_of_the_site():
    menu = re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text())
    assert {ROOT / "docs" / name for name in menu} == set(ROOT.glob("docs/**/*.md"))


def test_every_public_name_links_to_the_file_that_defines_it():
    links = dict(re.findall(r"\[`([\w.]+)`\]\(\.\./\.\./([^)]+)\)", reference("python")))
    assert [name for name in PUBLIC_NAMES if name not in links] == []
    for name, path in links.items():
        assert re.search(rf"(def|class) {name.rpartition('.')[2]}\b", (ROOT / path).read_text()), name


@pytest.mark.parametrize("name", [name for name in PUBLIC_NAMES if not name.startswith("formula.")])
def test_a_docstring_has_every_argument_and_an_example(name):
    thing = public(name)
    assert thing.__doc__
    if inspect.isfunction(thing):
        arguments = set(inspect.signature(thing).parameters) - {"self"}
        if name in ("transform", "check"):  # they refer to `fit` for these
            arguments -= set(inspect.signature(scalers.fit).parameters)
    elif thing in METHODS.values():
        arguments = set(thing.__struct_fields__) - set(scalers.Step.__struct_fields__)
    else:
        return
    assert [each for each in arguments if not re.search(rf"\b{each}[:`,]", thing.__doc__)] == []
    assert ">>>" in thing.__doc__


def test_every_method_has_a_section_and_every_option_is_named():
    assert set(METHODS) <= anchors(ROOT / "docs/reference/methods.md")
    assert undocumented({name for cls in METHODS.values() for name in cls.__struct_fields__}, "methods") == []


def test_every_flag_and_report_is_named():
    options = [each for command in main.commands.values() for each in command.params]
    flags = {each.opts[-1] for each in options if isinstance(each, click.Option)}
    assert undocumented([*main.commands, *flags, *notices.KINDS], "command-line") == []


def test_every_config_key_is_named():
    tables = [field.type for field in msgspec.structs.fields(config.Config)]
    keys = [key for table in (config.Config, *tables) for key in getattr(table, "__struct_fields__", ())]
    assert undocumented(keys, "config") == []


def test_the_limits_are_those_of_the_code():
    limits = {
        "Groups of one `by`": numbers.MOST_GROUPS,
        "Groups × columns, for one `by`": numbers.MOST_CELLS,
        "Groups × periods of one `as_of`": numbers.MOST_PERIOD_GROUPS,
        "Groups × periods × columns, for one `as_of`": numbers.MOST_PERIOD_CELLS,
        "Categories of one column, summed over all its windows": slots.MOST_WINDOW_COUNTS,
        "Quantile summary values of one column, summed over all its windows": slots.MOST_WINDOW_POINTS,
        "Distinct values, over all columns whose values are counted": counts.MOST_DISTINCT,
        "One-hot columns for one input, unless `max_categories` is set": onehot.MOST_INDICATORS,
        "`folds`": means.MOST_FOLDS,
        "`n_quantiles`, `n_bins`": ranks.MOST_QUANTILES,
        "Groups × columns × quantiles or bins": ranks.MOST_KNOTS,
        "Operations in a formula of your own": stored.MOST_NODES,
        "Depth of that formula": stored.DEEPEST,
        "A Parquet footer, in MiB": footer.LARGEST_FOOTER >> 20,
        "Depth of nested columns": schema.DEEPEST_COLUMN,
        "Rows in a row group": footer.MOST_ROWS_IN_GROUP,
        "Rows in a row group, if a column must be recoded": recode.MOST_ROWS_RECODED,
        "A config file, in MiB": config.LARGEST_CONFIG >> 20,
    }
    page = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", reference("limits"))
    shown = dict(re.findall(r"(?m)^\| (.+) \| ([\d,]+) \|$", page))
    assert shown == {what: f"{limit:,}" for what, limit in limits.items()}
    assert f"exact up to {summary.MOST_POINTS:,} " in page
    assert f"budget of {numbers.SUMMARY_POINTS:,} " in page
