"""Findings as people read them, alike in a terminal, a notebook and the page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from scalers.reports.drift import measures
from scalers.reports.drift.compare import Verdict
from scalers.reports.drift.measures import Finding
from scalers.reports.text import label, number, percent

# Each measure's name, and how its values are written.
_FORMS = {
    "shift": ("mean shift (stds)", "{:+,.2f}"),
    "std_ratio": ("std ratio", "×{:.3g}"),
    "missing_change": ("missing change", "{:+.1%}"),
    "distance": ("KS distance", "{:.2f}"),
    "group_shift": ("group shift (stds)", "{:+,.2f}"),
    "unseen": ("unseen", "{:.1%}"),
    "category_change": ("category change", "{:.2f}"),
}
_SIGNED = (measures.SHIFT, measures.GROUP_SHIFT, measures.MISSING)
_SHARES = ("missing_change", "distance", "unseen", "category_change")


class Line(NamedTuple):
    measure: str
    value: str
    usual: str
    limit: str


def line(finding: Finding) -> Line:
    measure = finding.measure
    name, form = _FORMS[measure.field]

    def written(value: float) -> str:
        shown = (form if abs(value) < 1e6 else "{:.2g}").format(value)
        return shown if shown.strip("+-0.%") else shown.lstrip("+-")

    limit = ("±" if measure in _SIGNED else "") + written(finding.limit).lstrip("+")
    if not 0 < finding.limit < (1 if measure.field in _SHARES else math.inf):
        limit = "none"
    usual = " to ".join(dict.fromkeys(map(written, finding.usual or ())))
    return Line(name, written(finding.value), usual, limit)


def worth_showing(verdict: Verdict) -> list[Finding]:
    """The std's ratio is judged twice, and shown once: against the limit on its own side of 1."""
    return [
        finding
        for finding in verdict.findings
        if not finding.measure.direction or (finding.value >= 1) == (finding.measure.direction > 0)
    ]


def detail(verdict: Verdict, finding: Finding, most: int) -> str:
    """What lies behind a finding: the groups or categories, or the statistic before and after."""
    if finding.examples:
        written = number if finding.measure == measures.GROUP_SHIFT else percent
        is_unseen = finding.measure.field == "unseen"
        named = [
            f"{label(name)} ({'' if is_unseen else f'{written(old)} → '}{written(new)})"
            for name, old, new in finding.examples
        ]
        return ", ".join(named[:most]) + (", …" if len(named) > most else "")
    fact = {"shift": "mean", "std_ratio": "std", "missing_change": "missing"}.get(finding.measure.field)
    return change(verdict, fact) if fact else ""


def change(verdict: Verdict, fact: str) -> str:
    written = percent if fact == "missing" else number
    sides = verdict.facts[f"training_{fact}"], verdict.facts[fact]
    return " → ".join("none" if math.isnan(value) else written(value) for value in sides)


def table(verdicts: Sequence[Verdict]) -> pl.DataFrame:
    rows: list[tuple[str | None, ...]] = []
    for verdict in verdicts:
        findings = sorted(worth_showing(verdict), key=lambda finding: -finding.severity)
        flagged = [finding for finding in findings if finding.flagged]
        if verdict.problem:
            rows.append((verdict.name, verdict.problem, *[None] * (len(Line._fields) + 1)))
        for finding in flagged if verdict.reasons else findings[:1]:
            reason = finding.measure.reason if finding.flagged else "ok"
            cells = (*line(finding), detail(verdict, finding, 3))
            rows.append((verdict.name, reason, *(cell or None for cell in cells)))
    names = ("column", "verdict", *Line._fields, "training → new")
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")


def basis(partitions: int) -> str:
    if partitions:
        return f"The usual range is that of {partitions:,} training partitions, each against the whole fit."
    return (
        f"The fit has no record of {measures.FEWEST_PARTITIONS} or more partitions, "
        "so the limits do not allow for the usual variation between them."
    )
