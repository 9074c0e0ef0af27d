"""One self-contained page with a plot for each column. Plotly draws each as it scrolls into view."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
import numpy as np
from plotly.offline import get_plotlyjs

from scalers import notices
from scalers.column_types import Feature
from scalers.formula.fitted_step import FittedStep, features_of
from scalers.reports import overview
from scalers.reports.drift import CheckResult
from scalers.stats import moments
from scalers.stats.numbers import Numbers
from scalers.stats.statistics import Statistics

_BINS = 40
_NO_DISTRIBUTIONS = (
    "Some plots show only the range and the mean ± std. Fit with --distributions for histograms."
)


def fit_page(
    fits: Sequence[FittedStep], statistics: Statistics, summary: str, reports: notices.Reports
) -> str:
    """The columns with the most missing values first."""
    raw = statistics.raw if statistics else None
    features = [feature for fit in fits for feature in features_of([fit])]
    rows = zip(features, overview.describe(fits, statistics).to_dicts(), strict=True)
    cards = []
    for feature, row in sorted(rows, key=lambda pair: -(pair[1].get("missing") or 0)):
        facts = {
            name: value
            for name, value in row.items()
            if name not in ("column", "method", "by", "count", "pivot")
        }
        label = row["method"] + (f" by {row['by']}" if row.get("by") else "")
        cards.append(_card(feature, label, "plain", facts, {"training": raw} if raw else {}))
    return _page("Fitted scaler", summary, list(notices.lines(reports)), cards)


def check_page(result: CheckResult) -> str:
    """Training against new data, the worst first."""
    features = {str(feature): feature for feature in result.training.features}
    cards = []
    for row in result.table.to_dicts():
        facts = {
            "mean": _change(row["training_mean"], row["mean"]),
            "std": _change(row["training_std"], row["std"]),
            "missing": f"{row['training_missing']:.1%} → {row['missing']:.1%}",
            "shift (stds)": _rounded(row["shift"]),
            "KS": _rounded(row["distance"]),
        }
        sides = {"training": result.training, "new": result.new}
        cards.append(
            _card(
                features[row["column"]],
                row["reason"] or "ok",
                "bad" if row["drifted"] else "good",
                facts,
                sides,
            )
        )
    title = f"Drift in {len(result.drifted):,} of {len(cards):,} columns" if result.drifted else "No drift"
    summary = f"{result.rows:,} new rows against artifact {result.artifact_id}. The worst come first."
    return _page(title, summary, list(notices.lines(result.reports)), cards)


def _card(
    feature: Feature, label: str, tone: str, facts: Mapping[str, Any], sides: Mapping[str, Numbers]
) -> dict[str, Any]:
    found = {name: table.moments_of([feature])[:, 0, 0] for name, table in sides.items()}
    found = {name: values for name, values in found.items() if values[moments.COUNT]}
    card: dict[str, Any] = {"name": str(feature), "label": label, "tone": tone}
    card["facts"] = [
        (name, value if isinstance(value, str) else overview.number(value))
        for name, value in facts.items()
        if value is not None
    ]
    if found and all(feature in sides[name].summaries for name in found):
        summaries = {name: sides[name].summaries[feature] for name in found}
        edges = overview.histogram_edges(list(summaries.values()), _BINS)
        card["bins"] = {"start": float(edges[0]), "width": float(edges[1] - edges[0])}
        card["shares"] = {
            name: np.round(overview.histogram(summary, edges), 4).tolist()
            for name, summary in summaries.items()
        }
    elif found:
        card["ranges"] = {
            name: values[[moments.MIN, moments.MAX, moments.MEAN, moments.STD]].tolist()
            for name, values in found.items()
        }
    return card


def _rounded(value: float | None) -> float | None:
    return value and round(value, 2)


def _change(before: float, after: float | None) -> str:
    return f"{overview.number(before)} → {'none' if after is None else overview.number(after)}"


def _page(title: str, summary: str, notes: list[str], cards: list[dict[str, Any]]) -> str:
    notes += [_NO_DISTRIBUTIONS] * any("ranges" in card for card in cards)
    data = msgspec.json.encode({"title": title, "summary": summary, "notes": notes, "cards": cards}).decode()
    template = Template(files("scalers.reports").joinpath("page.html").read_text("utf-8"))
    # With no "<" in the data, no name can end its script element.
    return template.substitute(data=data.replace("<", "\\u003c"), plotly=get_plotlyjs())
