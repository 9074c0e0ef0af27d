"""What a pass found in some rows, and how the results of its tasks merge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scalers.errors import DataError, MixedTypesError
from scalers.pipelines.fit.request import Layout
from scalers.stats.statistics import Statistics


@dataclass
class PassResult:
    """What a pass found in some rows.

    `layouts` has the first file and the number of files with each, and `widths` the first file and the
    length of each vector column.
    """

    statistics: Statistics = field(default_factory=Statistics)
    layouts: dict[Layout, tuple[str, int]] = field(default_factory=dict)
    widths: dict[str, tuple[str, int]] = field(default_factory=dict)
    rows: int = 0
    bytes_read: int = 0
    files_skipped: int = 0

    @staticmethod
    def merge(parts: Sequence[PassResult]) -> PassResult:
        merged = PassResult()
        for part in parts:
            for layout, (place, files) in part.layouts.items():
                first, count = merged.layouts.get(layout, (place, 0))
                merged.layouts[layout] = (first, count + files)
            for name, (place, width) in part.widths.items():
                first, expected = merged.widths.setdefault(name, (place, width))
                if width != expected:
                    raise DataError(
                        f"column {name!r} has lists of {expected} values in {first}, but of {width} "
                        f"in {place}",
                        "a vector column needs lists of one length",
                    )
            merged.rows += part.rows
            merged.bytes_read += part.bytes_read
            merged.files_skipped += part.files_skipped
        try:
            merged.statistics = Statistics.merge([part.statistics for part in parts])
        except MixedTypesError as error:
            raise DataError(f"{error.message}{merged._types_of(error.column)}", error.hint) from None
        return merged

    def _types_of(self, column: str) -> str:
        """For a message, each type of a column with the first file that has it."""
        places: dict[str, str] = {}
        for layout, (place, _) in self.layouts.items():
            places.setdefault(layout.all_types().get(column, "absent"), place)
        return "".join(f"; it is {kind} in {place}" for kind, place in places.items())

    @staticmethod
    def side_by_side(slices: Sequence[PassResult]) -> PassResult:
        """The columns of all the column slices of some rows."""
        return replace(
            slices[0],
            statistics=Statistics.side_by_side([each.statistics for each in slices]),
            widths={name: width for each in slices for name, width in each.widths.items()},
            bytes_read=sum(each.bytes_read for each in slices),
        )

    def split(self, shards: int) -> list[PassResult]:
        return [replace(self, statistics=shard) for shard in self.statistics.split(shards)]

    @staticmethod
    def join(shards: Sequence[PassResult]) -> PassResult:
        return replace(shards[0], statistics=Statistics.join([shard.statistics for shard in shards]))
