"""Reading Parquet files from a store: footers first, then only the chunks that are needed."""

from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

import polars as pl

from scalers.dataset.store import Changed, File, Store, as_text
from scalers.errors import DataError
from scalers.parquet import recode
from scalers.parquet.footer import TRAILER, Footer, Group, footer_size
from scalers.parquet.format import MAGIC
from scalers.parquet.pages import has_checksum
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged, unzigzag
from scalers.threads import overlap

_SMALLEST_TAIL = 8 << 10
_LARGEST_TAIL = 256 << 10
_PAGE_HEADER_START = 24


class ParquetFile:
    """One version of a file, with its footer. A `with` block on it names it in any error.

    The end of the file is fetched in one request, of `tail` bytes if given, and kept.
    """

    def __init__(self, store: Store, file: File, tail: int | None = None) -> None:
        self.store, self.file = store, file
        tail = min(file.size, tail or max(_SMALLEST_TAIL, min(file.size // 64, _LARGEST_TAIL)))
        self._kept_from, self._kept = file.size, b""
        with self:
            # On disk the first page's header comes along for next to nothing.
            *head, self._kept = self.read(
                [
                    *[(min(len(MAGIC), file.size), _PAGE_HEADER_START)] * store.is_local,
                    (file.size - tail, tail),
                ]
            )
            self._kept_from = file.size - tail
            size = footer_size(self._kept, file.size)
            if size > tail:
                self._kept = self.read([(file.size - size, size - tail)])[0] + self._kept
                self._kept_from = file.size - size
            self.footer = Footer(self._kept[-size:-TRAILER], file.size - size)
            # Polars takes only UTF-8 paths, ignores checksums, and believes the footer's total of rows.
            self.suits_polars = (
                store.is_local
                and as_text(file.path) == file.path
                and not (has_checksum(head[0]) or self.footer.miscounts_rows or self.footer.understates_sizes)
            )

    def __enter__(self) -> "ParquetFile":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not isinstance(error, Damaged | Changed | DataError):
            return
        if isinstance(error, Changed) or self.store.stat(self.file.path) != self.file:
            raise DataError(
                f"{self.name} changed while it was being read", "run again once its writer has finished"
            ) from None
        raise (error if isinstance(error, DataError) else DataError(f"the file is damaged: {error}")).within(
            self.name
        ) from None

    @property
    def name(self) -> str:
        return self.store.name_of(self.file.path)

    def read(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes of each (start, size), up to the end of the file."""
        found: list[bytes] = []
        far, end = [], self.file.size
        for start, size in ranges:
            if not 0 <= start <= end or size < 0:
                raise Damaged("an offset lies outside the file")
            if (kept := start - self._kept_from) < 0:
                far.append((len(found), (start, min(size, end - start))))
            found.append(self._kept[kept : kept + size] if kept >= 0 else b"")
        if far:
            for (at, (_, size)), data in zip(
                far, self.store.read(self.file, [span for _, span in far]), strict=True
            ):
                if len(data) != size:
                    raise Changed
                found[at] = data
        return found

    def decode(self, groups: Sequence[Group], names: Sequence[str]) -> list[pl.Series]:
        with self:
            return recode.decode(
                self.footer, groups, [self.footer.schema.columns[name] for name in names], self.read
            )

    def verify(self) -> None:
        """Make sure that all that was read came from one version of the file, the listed one."""
        with self:
            self.store.verify(self.file)

    def verify_if_reread(self) -> None:
        """`verify`, unless the whole file is in memory and so no longer depends on the store."""
        if self._kept_from:
            self.verify()


class Part(NamedTuple):
    """Consecutive row groups of a file."""

    source: ParquetFile
    groups: range
    rows: int

    @property
    def row_groups(self) -> list[Group]:
        return self.source.footer.groups[self.groups.start : self.groups.stop]

    def measure(self, flat: Sequence[int], nested: Sequence[int]) -> int:
        """The size of these leaves' chunks. A decoder trusts the row count, so it is checked here."""
        size = 0
        for group in self.row_groups:
            _, values, sizes, *_ = zip(*map(group.chunks.__getitem__, [*flat, *nested]), strict=True)
            counts = set(map(unzigzag, values[: len(flat)]))
            if counts - {group.rows} or min(map(unzigzag, values)) < group.rows:
                with self.source:
                    raise Damaged("a column chunk and its row group differ in their rows")
            size += sum(map(unzigzag, sizes))
        return size


def read_columns(parts: Sequence[Part], columns: Sequence[Column]) -> pl.DataFrame:
    """Columns of parts that share a schema, named by position. Only one part may be partial."""
    if all(part.source.suits_polars for part in parts) and all(map(recode.polars_can_decode, columns)):
        # PyArrow reads some valid files that Polars cannot, and says what is wrong with the others.
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, UnicodeError):
            frame = _scan(parts, columns).collect()
            if frame.shape == (sum(part.rows for part in parts), len(columns)):
                frame.columns = [str(position) for position in range(len(columns))]
                return frame

    def decode(part: Part) -> pl.DataFrame:
        decoded = part.source.decode(part.row_groups, [column.name for column in columns])
        return pl.DataFrame([series.alias(str(position)) for position, series in enumerate(decoded)])

    return pl.concat(overlap(decode, parts, not parts[0].source.store.is_local))


def _scan(parts: Sequence[Part], columns: Sequence[Column]) -> pl.LazyFrame:
    scan = pl.scan_parquet(
        [part.source.file.path for part in parts], glob=False, hive_partitioning=False, use_statistics=False
    )
    first, footer = parts[0], parts[0].source.footer
    if first.rows < footer.rows:
        scan = scan.slice(sum(group.rows for group in footer.groups[: first.groups.start]), first.rows)
    return scan.select(pl.nth([column.position for column in columns]))
