"""A transform task: write each file's output, from chunks that are copied or made as they are needed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from itertools import groupby
from typing import BinaryIO

import msgspec

from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile, decode_by_arrow
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.parquet.chunk import Chunk
from scalers.parquet.references import refuse_self_references
from scalers.parquet.splice import Splicer
from scalers.pipelines.transform import stamp, stretches
from scalers.pipelines.transform.job import Job, Written
from scalers.pipelines.transform.source_file import RowGroup, SourceFile
from scalers.threads import core_held, one_at_a_time

_SMALL_FILE_BYTES = 512 << 10
_PARALLEL_FILE_BYTES = 4 << 20


def rewrite_files(job: Job, files: Sequence[DataFile], token: Token) -> Written:
    """Small local files are rewritten together, as if they were the row groups of one."""
    written: list[Written] = []
    for are_small, run in groupby(files, _is_small):
        alone = list(run)
        if are_small and len(alone) > 1:
            with suppress(DataError):  # it may name the wrong file, so let the right one fail alone
                written += _rewrite(job, alone, token)
                continue
        for file in alone:
            written += _rewrite(job, [file], token)
    return Written.merge(written)


def _is_small(file: DataFile) -> bool:
    return file.store.is_local and file.file.size < _SMALL_FILE_BYTES


def _rewrite(job: Job, files: Sequence[DataFile], token: Token) -> list[Written]:
    is_small, is_large = _is_small(files[0]), files[0].file.size > _PARALLEL_FILE_BYTES
    with one_at_a_time(is_small):
        opened = dict(_open(job, file) for file in files)
        work = list(stretches.cut([group for groups in opened.values() for group in groups]))
    written = []
    with closing(stretches.make_in_order(work, token, is_large)) as progress:
        for source, groups in opened.items():
            core = core_held() if source.file.store.is_local else nullcontext()
            with job.publish(source.file) as output, core, source.reader:
                written.append(_splice(job, source, groups, progress, output))
                source.reader.verify()
                token.check()
    return written


def _open(job: Job, file: DataFile) -> tuple[SourceFile, list[RowGroup]]:
    with ParquetFile(file.store, file.file, tail=file.file.size if _is_small(file) else None) as reader:
        refuse_self_references(
            reader.footer, lambda group, column: decode_by_arrow({reader: [group]}, [column])[0]
        )
        source = SourceFile(file, reader, job.recipes)
        return source, source.row_groups()


def _splice(
    job: Job, source: SourceFile, groups: list[RowGroup], progress: Iterator[None], output: BinaryIO
) -> Written:
    """Each step of `progress` finishes one more stretch."""
    splicer, routes = Splicer(output.write, source.reader.read), Counter[str]()

    def in_order(group: RowGroup) -> Iterator[Chunk]:
        for key in source.order:
            while key not in group.made:
                next(progress)
            route, chunk = group.made.pop(key)
            routes[route] += 1
            yield chunk

    for group in groups:
        fields = source.revision.group_fields(group.metadata.fields)
        splicer.add_group(fields, group.metadata.rows, in_order(group))
    splicer.finish(source.revision.file_fields(source.footer, {stamp.KEY: _stamp(job, source, splicer)}))
    size = source.footer.size + sum([chunk.size for group in groups for chunk in group.chunks])
    return Written(source.footer.rows, size, splicer.position, routes, source.notices.reports)


def _stamp(job: Job, source: SourceFile, splicer: Splicer) -> bytes:
    changes = source.recipes.edit
    columns = [change.name for change in changes]
    earlier: dict[str, list[str]] = {}
    if before := stamp.read_stamp(source.footer):
        gone = {*columns, *(name for change in changes for name in change.replaces)}
        for name, artifact_id in before.scaled().items():
            if name not in gone:
                earlier.setdefault(artifact_id, []).append(name)
    made = stamp.Stamp(
        artifact_id=job.artifact_id,
        direction=job.direction,
        columns=columns,
        earlier=earlier,
        source=source.file.url,
        source_identity=source.file.file.identity,
        digest=stamp.digest(splicer.rows, splicer.chunk_sizes),
    )
    return msgspec.json.encode(made)
