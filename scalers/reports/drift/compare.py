"""Comparing new data with the training data, column by column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.column_types import Feature, type_name
from scalers.errors import DataError
from scalers.ragged import Array
from scalers.reports.drift import measures, numbers
from scalers.reports.drift.categories import KnownKeys, Tally
from scalers.reports.drift.limits import Limits
from scalers.reports.drift.measures import Example, Finding, Judge, Reading
from scalers.reports.drift.numbers import Profile
from scalers.reports.drift.scope import Scope
from scalers.reports.drift.side import Side
from scalers.reports.text import key_names
from scalers.stats.partition_sample import CATEGORY_DRAWS
from scalers.stats.variation import WHOLE, PartitionView

FACTS = ("training_mean", "mean", "training_std", "std", "training_missing", "missing")


@dataclass
class Verdict:
    """On a feature, a column or a group's key. `problem` is one that no measure stands for.

    `facts` has its means, stds and missing shares, and `categories` the commonest with their shares.
    """

    name: str
    feature: Feature | None = None
    problem: str = ""
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, float] = field(default_factory=dict)
    categories: Sequence[Example] = ()

    @property
    def reasons(self) -> list[str]:
        flagged = (finding.measure.reason for finding in self.findings if finding.flagged)
        return list(dict.fromkeys(filter(None, [*flagged, self.problem])))

    @property
    def severity(self) -> float:
        return math.inf if self.problem else max((each.severity for each in self.findings), default=0)


@np.errstate(all="ignore")
def compare(
    scope: Scope, training: Side, new: Side, problems: Mapping[str, str], limits: Limits
) -> list[Verdict]:
    """The worst first. `problems` says why some columns could not be measured."""
    comparison = _Comparison(training, new, limits, {})
    for feature in scope.features:
        comparison.verdict(feature).feature = feature
    unusable = [each for each in scope.features if each.column in problems]
    for feature in [*unusable, *map(Feature, sorted(problems.keys() - {each.column for each in unusable}))]:
        comparison.verdict(feature).problem = problems[feature.column]

    comparison.add_numbers(scope.features)
    for name in [*scope.categorical, *scope.presence_only]:
        if name not in problems:
            comparison.add_keys(PartitionView(counted=name), only_missing=name in scope.presence_only)
    for by, features in scope.groupings.items():
        if problems.keys().isdisjoint(by):
            if by[1:] or by[0] not in scope.categorical:
                comparison.add_keys(PartitionView(by))
            if not comparison.verdict(Feature(", ".join(by))).problem:
                comparison.add_group_means(by, features)
    return sorted(comparison.verdicts.values(), key=lambda verdict: -verdict.severity)


class _Comparison(NamedTuple):
    training: Side
    new: Side
    limits: Limits
    verdicts: dict[Feature, Verdict]

    def verdict(self, feature: Feature) -> Verdict:
        if feature not in self.verdicts:
            self.verdicts[feature] = Verdict(str(feature))
        return self.verdicts[feature]

    def judge(self, features: Sequence[Feature], view: PartitionView) -> Judge:
        given = [self.limits.given_for([feature.column]) for feature in features]
        return Judge(given, self.training.partitions(view))

    def add_findings(self, features: Sequence[Feature], findings: Mapping[int, Finding]) -> None:
        for at, finding in findings.items():
            if not (verdict := self.verdicts[features[at]]).problem:
                verdict.findings.append(finding)

    def add_numbers(self, features: Sequence[Feature]) -> None:
        old, now = (side.profile(side.statistics.raw, features) for side in (self.training, self.new))
        record = self.training.statistics.variation.get(WHOLE)
        partitions = record and self.training.profile(record.cells, features)
        readings = numbers.of_moments(old, now)
        usual = numbers.of_moments(old, partitions) if partitions else {}

        distances = np.full(now.values.shape, np.nan)
        seen = np.full(partitions.values.shape if partitions else 0, np.nan)
        for at, feature in enumerate(features):
            before, after = (side.statistics.raw.summaries.get(feature) for side in (self.training, self.new))
            if before and after and old.values[at, 0] and now.values[at, 0]:
                distances[at] = numbers.kolmogorov_smirnov(before, after)
                if record:
                    seen[at] = numbers.distances_of_quantiles(before, record.quantiles_of([feature])[0])
        readings[measures.DISTANCE] = Reading(distances, numbers.distance_chance(old.values, now.values))
        if partitions:
            usual[measures.DISTANCE] = Reading(seen, numbers.distance_chance(old.values, partitions.values))

        judge = self.judge(features, WHOLE)
        for measure, reading in readings.items():
            self.add_findings(features, judge(measure, reading, usual.get(measure)))
        facts = np.hstack([old.mean, now.mean, old.std, now.std, old.missing, now.missing]).tolist()
        for feature, own, values in zip(features, facts, now.values[:, 0].tolist(), strict=True):
            verdict = self.verdicts[feature]
            verdict.facts = dict(zip(FACTS, own, strict=True))
            if not values and verdict.facts["missing"] < 1 and not verdict.problem:
                verdict.problem = "no finite values"

    def add_keys(self, view: PartitionView, only_missing: bool = False) -> None:
        """Compare a column's categories, or the keys of groups."""
        columns = view.by if view.counted is None else (view.counted,)
        verdict = self.verdict(Feature(", ".join(columns)))
        judge = Judge([self.limits.given_for(columns)], self.training.partitions(view))
        known, now = KnownKeys(self.training.tally(view)), self.new.tally(view)
        partitions = self.training.tally_of_partitions(view)
        if not verdict.facts:
            verdict.facts = {"training_missing": known.tally.missing.item(), "missing": now.missing.item()}
            usual = partitions and known.missing_change(partitions)
            verdict.findings += judge(measures.MISSING, known.missing_change(now), usual).values()
        if only_missing:
            return
        try:
            found = known.find(now.keys)
        except DataError:
            verdict.problem = f"type changed to {', '.join(map(type_name, now.keys.dtypes))}"
            return
        shares = known.side_by_side(now, found)
        verdict.categories = shares.commonest()
        draws = math.inf if view.by else CATEGORY_DRAWS
        verdict.findings += judge(
            measures.UNSEEN_GROUPS if view.by else measures.UNSEEN,
            known.unseen(now, found),
            partitions and known.unseen(partitions, known.find_in_other_partitions(partitions, draws)),
            lambda *_: shares.commonest_unseen(),
        ).values()
        if not view.by:  # each group is scaled on its own, so the groups' shares are free to move
            verdict.findings += judge(
                measures.CATEGORY_CHANGE,
                known.total_variation(now, found),
                partitions and known.total_variation(partitions, known.find(partitions.keys)),
                lambda *_: shares.most_moved(),
            ).values()

    def add_group_means(self, by: tuple[str, ...], features: Sequence[Feature]) -> None:
        before, after = self.training.groups(by), self.new.groups(by)
        known = KnownKeys(Tally.of_one_set(before.keys, before.rows))
        old = self.training.profile(before, features)
        whole_std = self.training.profile(self.training.statistics.raw, features).std

        def matched(keys: pl.DataFrame, profile: Profile) -> tuple[Array, Profile, Profile]:
            found = known.find(keys)
            seen = np.flatnonzero(found >= 0)
            return seen, old.take(found[seen]), profile.take(seen)

        seen, was, now = matched(after.keys, self.new.profile(after, features))
        shifts, usual = numbers.group_shift(was, now, whole_std, len(seen)), None
        if record := self.training.statistics.variation.get(PartitionView(by)):
            _, *sides = matched(pl.DataFrame(record.labels), self.training.profile(record.cells, features))
            usual = numbers.group_shift(sides[0], sides[1], whole_std, len(seen))

        def examples(at: int, groups: Array) -> list[Example]:
            names = key_names(after.keys[seen[groups]], by)
            before_and_after = was.mean[at, groups].tolist(), now.mean[at, groups].tolist()
            return list(map(Example, names, *before_and_after, strict=True))

        judge = self.judge(features, PartitionView(by))
        self.add_findings(features, judge(measures.GROUP_SHIFT, shifts, usual, examples))
