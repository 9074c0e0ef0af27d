"""What a check returns."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from scalers import notices
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import abridge, printable
from scalers.reports import html, text
from scalers.reports.drift import measures, wording
from scalers.reports.drift.compare import FACTS, Verdict
from scalers.reports.result import JobResult
from scalers.stats.numbers import Numbers

_TABLE: dict[str, Any] = {"column": pl.String, "drifted": pl.Boolean, "reason": pl.String}
_TABLE |= dict.fromkeys(("severity", *measures.FIELDS, *FACTS), pl.Float64)
_MEASURES: dict[str, Any] = {"column": pl.String, "measure": pl.String, "flagged": pl.Boolean}
_MEASURES |= dict.fromkeys(("value", "usual_low", "usual_high", "limit"), pl.Float64)
_MEASURES["examples"] = pl.List(pl.Struct({"name": pl.String, "training": pl.Float64, "new": pl.Float64}))
_NOT_IN_JSON = ("verdicts", "training", "new")
_MOST_COLUMNS, _MOST_IF_PASSING = 200, 30


class CheckResult(JobResult, frozen=True, kw_only=True):
    """What `check` found. It prints as a table, in a notebook too.

    Attributes:
        drifted: The flagged columns, the worst first.
        new_columns: The columns that the training data did not have. They are not drift.
        training_partitions: How many partitions the usual ranges come from; 0 if there are none.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"size": ["S", "M"] * 100}), scalers.Ordinal())
    >>> result = scalers.check(pl.DataFrame({"size": ["s", "M"] * 100}), fitted)
    >>> result.measures.filter(measure="unseen categories")["value", "examples"].row(0)
    (0.5, [{'name': 's', 'training': 0.0, 'new': 0.5}])
    """

    drifted: list[str]
    new_columns: list[str]
    training_partitions: int
    verdicts: Sequence[Verdict]
    training: Numbers
    new: Numbers

    @property
    def ok(self) -> bool:
        """Whether no column is flagged."""
        return not self.drifted

    @property
    def table(self) -> pl.DataFrame:
        """A row for each column, the worst first. A measure that does not apply to it is null."""
        rows = []
        for verdict in self.verdicts:
            row: dict[str, Any] = {name: each for name, each in verdict.facts.items() if not math.isnan(each)}
            for finding in sorted(verdict.findings, key=lambda finding: finding.severity):
                row[finding.measure.field] = finding.value
            reason = ", ".join(verdict.reasons)
            rows.append(
                row
                | {
                    "column": verdict.name,
                    "drifted": bool(reason),
                    "reason": reason,
                    "severity": verdict.severity,
                }
            )
        return pl.DataFrame(rows, _TABLE)

    @property
    def measures(self) -> pl.DataFrame:
        """A row for each measure of each column: its value, its usual range, and the limit that applied.

        If it is flagged, `examples` names the groups with their means, or the categories with their shares.
        """
        rows = [
            (
                *(verdict.name, each.measure.reason, each.flagged, each.value),
                *(each.usual or (None, None)),
                each.limit,
                [example._asdict() for example in each.examples],
            )
            for verdict in self.verdicts
            for each in verdict.findings
        ]
        return pl.DataFrame(rows, _MEASURES, orient="row")

    def to_html(self, path: PathLike | None = None, storage_options: StorageOptions = None) -> str | None:
        """Write a page that needs no network, with a card for each column. With no `path`, return it."""
        summary = f"{self.rows:,} new rows against artifact {self.artifact_id}. The worst come first."
        notes = [summary, wording.basis(self.training_partitions), *self._notes, *notices.lines(self.reports)]
        cards = [html.check_card(verdict, self.training, self.new) for verdict in self.verdicts]
        return html.deliver(html.page(self._headline.capitalize(), notes, cards), path, storage_options)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in super().to_dict().items() if name not in _NOT_IN_JSON}
        return {**fields, "ok": self.ok, "table": self.table.to_dicts(), "measures": self.measures.to_dicts()}

    def overview(self) -> pl.DataFrame:
        """As text: each flagged measure, and for the first other columns the one nearest to its limit."""
        return wording.table(self.verdicts[: self._shown])

    def conclusion(self) -> list[str]:
        """The lines that go under the overview. The last one is the verdict."""
        left_out = len(self.verdicts) - self._shown
        return [
            *(
                [f"and {left_out:,} more columns; the JSON and the page have them all"]
                if left_out > 0
                else []
            ),
            *self._notes,
            f"{self._headline}: {abridge(self.drifted)}" if self.drifted else self._headline,
        ]

    def __repr__(self) -> str:
        return "\n".join([text.plain_table(self.overview()), *map(printable, self.conclusion())])

    def _repr_html_(self) -> str:
        return text.html_table(self.overview(), self.conclusion())

    @property
    def _shown(self) -> int:
        return min(_MOST_COLUMNS, max(len(self.drifted), _MOST_IF_PASSING))

    @property
    def _headline(self) -> str:
        of_all = text.count(len(self.verdicts), "column")
        return f"drift in {len(self.drifted):,} of {of_all}" if self.drifted else "no drift"

    @property
    def _notes(self) -> list[str]:
        return [f"new columns, not checked: {abridge(self.new_columns)}"] if self.new_columns else []
