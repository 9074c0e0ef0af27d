import io
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.parquet import footer, thrift
from scalers.parquet.format import FileMetaData
from tests.fuzz import footers
from tests.support.files import write

FITTED = scalers.fit(pl.DataFrame({"x": [0, 2]}))


def jobs(path):
    return [lambda: scalers.fit(path), lambda: scalers.transform(path, "out", FITTED, overwrite=True)]


def with_footer(path, body):
    Path(path).write_bytes(b"PAR1" + body + len(body).to_bytes(4, "little") + b"PAR1")
    return path


@pytest.mark.parametrize("rows", [100, 100_000], ids=["excerpt", "read in place"])
def test_a_page_that_fails_its_checksum_is_an_error(rows):
    path = write(
        "in.parquet",
        {"x": np.arange(rows, dtype=float)},
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    data = bytearray(path.read_bytes())
    data[rows * 6] ^= 1
    path.write_bytes(data)
    for job in jobs(path):
        with pytest.raises(scalers.DataError, match=r"in\.parquet.*checksum"):
            job()
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("fill", [None, 0], ids=["dictionary", "recode"])
def test_a_scaled_column_keeps_the_protection_of_checksums(fill):
    x = np.random.default_rng(0).random(500)
    source = write("in.parquet", {"x": x}, use_dictionary=False, write_page_checksum=True)
    scalers.transform(source, "out.parquet", scalers.fit(source, scalers.Standard(fill=fill)))
    data = bytearray(Path("out.parquet").read_bytes())
    data[1000] ^= 1
    with pytest.raises(OSError, match="checksum"):
        pq.ParquetFile(io.BytesIO(data), page_checksum_verification=True).read()


def test_an_encrypted_file_is_named():
    Path("in.parquet").write_bytes(b"PARE" + bytes(40) + b"PARE")
    for job in jobs("in.parquet"):
        with pytest.raises(scalers.DataError, match=r"in\.parquet.*encrypted"):
            job()


def test_a_footer_over_the_limit_is_refused_unread():
    with open("in.parquet", "wb") as file:
        file.seek(footer.LARGEST_FOOTER + 100)
        file.write(footer.LARGEST_FOOTER.to_bytes(4, "little") + b"PAR1")
    with pytest.raises(scalers.DataError, match="over the limit of 256 MiB"):
        scalers.fit("in.parquet")


def test_a_schema_nested_over_the_limit_is_refused():
    schema = thrift.structs([{4: thrift.binary(b"a"), 5: thrift.i32(1)}] * 5000)
    with pytest.raises(scalers.DataError, match="nested over 100 deep"):
        scalers.fit(with_footer("in.parquet", thrift.write_struct({FileMetaData.SCHEMA: schema})))


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_gives_a_result_or_a_clear_error(seed):
    random, buffer = np.random.default_rng(seed), io.BytesIO()
    pl.DataFrame({"x": [1, None, 3] * 10, "s": ["a"] * 30}).write_parquet(buffer)
    original = (
        buffer.getvalue()
        if seed % 2
        else write("in.parquet", {"x": [1.5, None, 3] * 10}, store_schema=False).read_bytes()
    )
    refused = 0
    for _ in range(60):
        data = bytearray(original)
        data[random.integers(len(data))] = random.integers(256)
        Path("in.parquet").write_bytes(data)
        for job in jobs("in.parquet"):
            try:
                job()
            except scalers.ScalersError as error:
                refused += "in.parquet" in str(error)
    assert refused > 10


@pytest.mark.parametrize("claim", ["size", "values"])
def test_a_page_header_that_claims_2_gb_is_an_error(claim):
    data = write(
        "in.parquet", {"x": np.arange(500.0)}, use_dictionary=False, data_page_version="1.0"
    ).read_bytes()
    header, end = thrift.read_struct(data, 4)
    huge = thrift.i32(2**31 - 1)
    header |= {2: huge} if claim == "size" else {5: thrift.struct(thrift.get_struct(header, 5) | {1: huge})}
    written = thrift.write_struct(header)
    Path("in.parquet").write_bytes(data[:4] + written + data[4 + len(written) :])
    assert len(written) > end - 4
    for job in jobs("in.parquet"):
        with pytest.raises(scalers.DataError, match=r"in\.parquet: the file is damaged"):
            job()


def test_the_fuzzers_target_takes_whole_files_and_refuses_cut_ones():
    for seed in footers.seeds():
        footers.exercise(seed)
        with pytest.raises(footers.EXPECTED):
            footers.exercise(seed[:100] + seed[-8:])
