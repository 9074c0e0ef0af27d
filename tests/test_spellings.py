from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

from scalers.spellings import parse

TEN = datetime(2024, 3, 5, 10)


@pytest.mark.parametrize(
    ("dtype", "value", "texts"),
    [
        (pl.Date(), date(2024, 3, 5), "2024-03-05|2024-3-5|2024/03/05|2024.3.5|2024_03_05|20240305"),
        (pl.Date(), date(2024, 3, 5), "2024-03-05 00:00:00|2024-03-05T00:00:00.000Z| 2024-03-05 "),
        (pl.Date(), date(9999, 12, 31), "9999-12-31"),
        (pl.Date(), None, "2024-03-05 10:00|2024-02-30|2024-03|05/03/2024|2024-03-055|latest|"),
        (pl.Datetime("us"), TEN, "2024-03-05 10:00:00|2024-3-5T10:0|2024-03-05T10|2024-03-05-10|2024030510"),
        (pl.Datetime("ms"), TEN, "20240305T100000Z|20240305100000|2024-03-05_10-00-00|2024-03-05 1000"),
        (pl.Datetime("ns"), TEN, "2024-03-05 10:00:00+00|2024-03-05 12:00+02:00|2024-03-05 4:30:00-0530"),
        (pl.Datetime("us"), TEN, "2024-03-05 10:00:00 UTC|20240305T050000-05|2024-03-05T11:00:00.000 +01:00"),
        (pl.Datetime("us", "Asia/Tokyo"), TEN.replace(tzinfo=UTC), "2024-03-05 19:00+09|2024-03-05 10:00"),
        (pl.Datetime("us"), TEN.replace(microsecond=500), "2024-03-05 10:00:00.0005"),
        (pl.Datetime("ms"), None, "2024-03-05 10:00:00.0005|2024-03-05 25:00|1709632800"),
        (pl.Datetime("ns"), None, "9999-12-31"),
        (pl.Time(), time(9, 5), "09:05|9:05:00|09:05:00.000"),
        (pl.Time(), None, "9|24:30|noon"),
        (pl.Boolean(), True, "true|True|TRUE|t|1"),
        (pl.Boolean(), None, "2|maybe"),
        (pl.Int64(), 70, "70|070|+70|70.0|70.|7e1| 70"),
        (pl.UInt64(), 2**64 - 1, "18446744073709551615|18446744073709551615.0"),
        (pl.Int8(), None, "7.5|300|1e-1|x|"),
        (pl.Decimal(5, 2), Decimal("1.50"), "1.5|1.500|15e-1"),
        (pl.Decimal(5, 2), None, "1.505|10000"),
        (pl.Float64(), 0.1, "0.1|.1|1e-1"),
    ],
)
def test_each_spelling_gives_the_value_or_null(dtype, value, texts):
    spellings = texts.split("|")
    parsed = parse(pl.Series([*spellings, None]), dtype)
    assert parsed.dtype == dtype
    assert parsed.to_list() == [value] * len(spellings) + [None]
    assert parse(pl.Series([None], dtype=pl.String), dtype).to_list() == [None]
    assert parse(pl.Series([], dtype=pl.String), dtype).dtype == dtype
