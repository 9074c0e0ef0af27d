"""Which artifact wrote an output, and from where."""

from collections import Counter

import msgspec

from scalers.dataset import listing
from scalers.dataset.file import File
from scalers.dataset.store import Store
from scalers.errors import DataError
from scalers.pipelines.transform.claim import UNFINISHED, claims_in, enclosing_folders
from scalers.pipelines.transform.commit import MARKER
from scalers.pipelines.transform.stamp import Scale, open_output
from scalers.threads import overlap


class Origin(msgspec.Struct, frozen=True):
    """The files that one artifact wrote from one source."""

    artifact_id: str
    direction: str
    source: str
    files: int
    rows: int


class OutputDescription(msgspec.Struct, frozen=True, kw_only=True):
    """`artifact_id`, `direction` and `source` are None unless all of `origins` agree on them.

    `complete` says that the folder has `_SUCCESS`, and `unfinished` that an overwrite has not completed.
    """

    output: str
    artifact_id: str | None
    direction: str | None
    source: str | None
    origins: list[Origin]
    complete: bool
    unfinished: bool


def is_output(store: Store) -> bool:
    """Whether a path is a folder, or one file that a transform wrote."""
    file = store.stat(store.root)
    return open_output(store, file) is not None if file else store.exists(store.root)


def describe_output(store: Store) -> OutputDescription:
    """Read the stamp of every file, and the claims that the output obeys."""
    single = store.stat(store.root)
    found = [single] if single else [file.file for file in listing.list_folder(store, None).files]

    def origin(file: File) -> tuple[Scale, str, int] | None:
        if not (output := open_output(store, file)):
            return None
        source = output.stamp.source.removesuffix(store.url_of(file.path).removeprefix(store.url))
        return output.stamp.scale, source.removeprefix("file://"), output.footer.rows

    files: Counter[tuple[Scale, str]] = Counter()
    rows: Counter[tuple[Scale, str]] = Counter()
    for scale, source, count in filter(None, overlap(origin, found, not store.is_local)):
        files[scale, source] += 1
        rows[scale, source] += count
    origins = [
        Origin(*scale, source, count, rows[scale, source]) for (scale, source), count in files.most_common()
    ]
    claims = [claim for folder in enclosing_folders(store, bool(single)) for claim in claims_in(folder)]
    if not origins and not claims:
        raise DataError(
            f"{store.name} holds no output of scalers",
            "give the file that `scalers fit -o` wrote, or the folder that `scalers transform -o` wrote",
        )
    claimed = {claim.scale.partition(".")[0] for claim in claims}
    return OutputDescription(
        output=store.name,
        artifact_id=_only({origin.artifact_id for origin in origins} or claimed),
        direction=_only({origin.direction for origin in origins}),
        source=_only({origin.source for origin in origins}),
        origins=origins,
        complete=bool(single or store.stat(store.path_of(MARKER))),
        unfinished=any(claim.state == UNFINISHED for claim in claims),
    )


def _only(values: set[str]) -> str | None:
    return next(iter(values)) if len(values) == 1 else None
