"""One self-contained page with a card for each column. Plotly draws each plot as it scrolls into view."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
import numpy as np

from scalers.column_types import Feature
from scalers.dataset.report_files import refuse_replacing_data, write_report
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import printable
from scalers.formula.fitted_step import FittedStep, features_of
from scalers.reports import overview, text
from scalers.reports.drift import wording
from scalers.reports.drift.compare import Verdict
from scalers.reports.drift.measures import MOST_NAMED
from scalers.stats import moments
from scalers.stats.numbers import Numbers
from scalers.stats.statistics import Statistics

type Card = dict[str, Any]

_BINS = 40
_MOST_BARS = 8
_NO_DISTRIBUTIONS = (
    "Some plots show only the range and the mean ± std. Fit with --distributions for histograms."
)


def fit_cards(fits: Sequence[FittedStep], statistics: Statistics) -> list[Card]:
    """The columns with the most missing values first."""
    features = [feature for fit in fits for feature in features_of([fit])]
    rows = zip(features, overview.describe(fits, statistics).to_dicts(), strict=True)
    cards = []
    for feature, row in sorted(rows, key=lambda pair: -(pair[1].get("missing") or 0)):
        facts = [
            (name, text.cell(value))
            for name, value in row.items()
            if value is not None and name not in ("column", "method", "by", "count", "pivot", "commonest")
        ]
        label = row["method"] + (f" by {row['by']}" if row.get("by") else "")
        card = {
            "name": printable(str(feature)),
            "labels": [printable(label)],
            "tone": "plain",
            "facts": facts,
        }
        if commonest := row.get("commonest"):
            card["bars"] = [(text.label(each["category"]), each["share"]) for each in commonest[:_MOST_BARS]]
        elif statistics:
            card |= _plot(feature, {"training": statistics.raw})
        cards.append(card)
    return cards


def check_card(verdict: Verdict, training: Numbers, new: Numbers) -> Card:
    """Training against new data."""
    findings = wording.worth_showing(verdict)
    facts = [name for name in ("mean", "std", "missing") if name in verdict.facts and not verdict.problem]
    card = {
        "name": printable(verdict.name),
        "labels": [printable(reason) for reason in verdict.reasons] or ["ok"],
        "tone": "bad" if verdict.reasons else "good",
        "facts": [(name, wording.change(verdict, name)) for name in facts],
        "measures": [(each.flagged, *wording.line(each)) for each in findings],
        "details": [
            (each.measure.reason.capitalize(), printable(wording.detail(verdict, each, MOST_NAMED)))
            for each in findings
            if each.examples
        ],
    }
    if verdict.categories:
        return card | {
            "bars": [(text.label(name), *shares) for name, *shares in verdict.categories[:_MOST_BARS]]
        }
    return card | (_plot(verdict.feature, {"training": training, "new": new}) if verdict.feature else {})


def _plot(feature: Feature, sides: Mapping[str, Numbers]) -> Card:
    found = {name: table.moments_of([feature])[:, 0, 0] for name, table in sides.items()}
    found = {name: values for name, values in found.items() if values[moments.COUNT]}
    if not found:
        return {}
    if not all(feature in sides[name].summaries for name in found):
        fields = [moments.MIN, moments.MAX, moments.MEAN, moments.STD]
        return {"ranges": {name: values[fields].tolist() for name, values in found.items()}}
    summaries = {name: sides[name].summaries[feature] for name in found}
    edges = overview.histogram_edges(list(summaries.values()), _BINS)
    return {
        "bins": {"start": float(edges[0]), "width": float(edges[1] - edges[0])},
        "shares": {
            name: np.round(overview.histogram(each, edges), 4).tolist() for name, each in summaries.items()
        },
    }


def page(title: str, notes: Sequence[str], cards: Sequence[Card]) -> str:
    from plotly.offline import get_plotlyjs

    if any("ranges" in card for card in cards):
        notes = [*notes, _NO_DISTRIBUTIONS]
    data = msgspec.json.encode(
        {"title": title, "notes": list(map(printable, notes)), "cards": cards}
    ).decode()
    template = Template(files("scalers.reports").joinpath("page.html").read_text("utf-8"))
    # With no "<" in the data, no name can end its script element.
    return template.substitute(data=data.replace("<", "\\u003c"), plotly=get_plotlyjs())


def deliver(page: str, path: PathLike | None, storage_options: StorageOptions) -> str | None:
    """Write the page, or return it if there is no path."""
    if path is None:
        return page
    refuse_replacing_data(path, None, storage_options)
    write_report(path, page.encode(), storage_options)
    return None
