"""Fuzz the footer and page-header code: `python -m tests.fuzz -max_total_time=600`."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["scalers.parquet"]):
    from tests.fuzz import footers


def one_input(data):
    with suppress(*footers.EXPECTED):
        footers.exercise(data)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(footers.seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", "-malloc_limit_mb=512", *sys.argv[1:]], one_input)
        atheris.Fuzz()
