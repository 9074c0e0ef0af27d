"""Drift: how far new data lies from the training statistics, and whether chance could explain it."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from scalers.column_types import Feature
from scalers.errors import ConfigError
from scalers.reports.result import JobResult
from scalers.stats import moments
from scalers.stats.numbers import Numbers
from scalers.stats.summary import Summary

# A change counts only if it is this many standard errors, which chance gives once in 16,000 times.
_BEYOND_CHANCE = 4.0


class Thresholds(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_shift: float = 0.5
    max_std_ratio: float = 10.0
    max_missing_change: float = 0.1
    max_distance: float = 0.1

    def __post_init__(self) -> None:
        for name in Thresholds.__struct_fields__:
            if not isinstance(value := getattr(self, name), int | float) or not value > 0:
                raise ConfigError(f"{name} must be a number above 0, not {value!r}")


class Side(NamedTuple):
    """The training data or the new data: its statistics, and its rows before any weighting."""

    table: Numbers
    rows: int


class CheckResult(JobResult, frozen=True, kw_only=True):
    """`table` has a row per column, the worst first. `training` and `new` are their statistics."""

    drifted: list[str]
    table: pl.DataFrame
    training: Numbers
    new: Numbers

    @property
    def ok(self) -> bool:
        return not self.drifted

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in super().to_dict().items() if name not in ("training", "new")}
        return {**fields, "ok": self.ok, "table": self.table.to_dicts()}

    def __repr__(self) -> str:
        return f"{len(self.drifted):,} of {self.table.height:,} columns drifted\n{self.table}"


class _Column(NamedTuple):
    rows: float
    values: float
    missing: float
    mean: float
    std: float
    summary: Summary | None


def compare(
    features: Sequence[Feature], training: Side, new: Side, unusable: Mapping[str, str], limits: Thresholds
) -> pl.DataFrame:
    """A row per feature, the worst first. `unusable` says why a column could not be measured."""
    rows = []
    for feature, old, now in zip(
        features, _columns(training, features), _columns(new, features), strict=True
    ):
        measures = {} if feature.column in unusable else _measures(old, now, limits)
        reasons = [
            reason for reason, (value, limit, certain) in measures.items() if abs(value) > limit and certain
        ]
        if feature.column in unusable:
            reasons = [unusable[feature.column]]
        elif now.values == 0 and now.missing < 1:
            reasons.append("no finite values")
        value = {reason: measure[0] for reason, measure in measures.items()}
        rows.append(
            {
                "column": str(feature),
                "drifted": bool(reasons),
                "reason": ", ".join(reasons),
                "severity": max(
                    (abs(value) / limit for value, limit, _ in measures.values()), default=math.inf
                ),
                "shift": value.get("mean moved"),
                "std_ratio": value.get("std grew"),
                "missing_change": value.get("missing share moved"),
                "distance": value.get("distribution changed"),
                "training_mean": old.mean,
                "mean": now.mean if now.values else None,
                "training_std": old.std,
                "std": now.std if now.values else None,
                "training_missing": old.missing,
                "missing": now.missing,
            }
        )
    text: Collection[str] = ("column", "reason")
    schema = {
        name: pl.String if name in text else pl.Boolean if name == "drifted" else pl.Float64
        for name in rows[0]
    }
    return pl.DataFrame(rows, schema).sort("drifted", "severity", descending=True, maintain_order=True)


def _columns(side: Side, features: Sequence[Feature]) -> list[_Column]:
    found = side.table.moments_of(features)[:, :, 0]
    total = side.table.rows[0]
    values = found[moments.COUNT] * (side.rows / total)
    columns = zip(
        values.tolist(),
        (moments.missing(side.table.rows, found) / total).tolist(),
        found[moments.MEAN].tolist(),
        found[moments.STD].tolist(),
        strict=True,
    )
    return [
        _Column(side.rows, *numbers, side.table.summaries.get(feature))
        for feature, numbers in zip(features, columns, strict=True)
    ]


def _measures(old: _Column, new: _Column, limits: Thresholds) -> dict[str, tuple[float, float, bool]]:
    """For each kind of change: its size, its limit, and whether it is beyond chance."""
    pooled = (old.missing * old.rows + new.missing * new.rows) / (old.rows + new.rows)
    g_statistic = 2 * sum(side.rows * _divergence(side.missing, pooled) for side in (old, new))
    measures = {
        "missing share moved": (
            new.missing - old.missing,
            limits.max_missing_change,
            g_statistic > _BEYOND_CHANCE**2,
        )
    }
    if not new.values:
        return measures
    error = math.sqrt(1 / old.values + 1 / new.values)
    # A constant column has no std to measure by, so any change beyond rounding is infinite.
    rounding = 4 * math.ulp(old.mean)
    moved = new.mean - old.mean if abs(new.mean - old.mean) > rounding else 0
    shift = moved / old.std if old.std else moved and math.copysign(math.inf, moved)
    ratio = new.std / old.std if old.std else math.inf if new.std > rounding else 1
    measures["mean moved"] = (shift, limits.max_shift, abs(shift) > _BEYOND_CHANCE * error)
    measures["std grew"] = (
        ratio,
        limits.max_std_ratio,
        ratio > 1 and math.log(ratio) > _BEYOND_CHANCE * error / math.sqrt(2),
    )
    if old.summary and new.summary:
        distance = _kolmogorov_smirnov(old.summary, new.summary)
        measures["distribution changed"] = (
            distance,
            limits.max_distance,
            distance > (_BEYOND_CHANCE + 0.5) * error / 2,
        )
    return measures


def _divergence(share: float, expected: float) -> float:
    return sum(
        p * math.log(p / q) for p, q in ((share, expected), (1 - share, 1 - expected)) if p > 0 and q > 0
    )


def _kolmogorov_smirnov(a: Summary, b: Summary) -> float:
    gaps = []
    for one, other in ((a, b), (b, a)):
        below, upto = other.counts(one.values)
        total, other_total = float(one.upto[-1]), float(other.upto[-1])
        gaps += [
            np.abs(mine.astype(np.float64) / total - theirs / other_total).max()
            for mine, theirs in ((one.below, below), (one.upto, upto))
        ]
    return float(max(gaps))
