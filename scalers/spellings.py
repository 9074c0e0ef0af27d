"""Reading dates, times, booleans and numbers from text, in all their usual spellings."""

import polars as pl

UUID = r"(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

_CLOCK = (
    r"(?<hour>\d{1,2})"
    r"(?:[:.](?<minute>\d{1,2})(?:[:.](?<second>\d{1,2})(?:[.,](?<fraction>\d+))?)?)?"
)
_OFFSET = r"\s?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<offset_hours>\d\d?)(?::?(?<offset_minutes>\d\d))?)?"
_TIMESTAMP = rf"(?i)^(?<year>\d{{4}})-(?<month>\d\d?)-(?<day>\d\d?)(?: {_CLOCK}{_OFFSET})?$"

# Each rewrites other separators, or none, towards `2024-3-5 10:00:00`. They apply in this order.
_RESPELLINGS = (
    (r"^((?:19|2[01])\d{6})(\d{2}|\d{4}|\d{6})$", "${1} ${2}"),
    (r"^(\d{4})(\d\d)(\d\d)(\D|$)", "${1}-${2}-${3}${4}"),
    (r"^(\d{4})[-/._ ](\d\d?)[-/._ ](\d\d?)(?:(?:[Tt_/-]|\s+)(\d)|$)", "${1}-${2}-${3} ${4}"),
    (r"^(\S+) (\d\d)[-_]?(\d\d)[-_]?(\d\d)(\D|$)", "${1} ${2}:${3}:${4}${5}"),
    (r"^(\S+) (\d\d)[-_]?(\d\d)(\D|$)", "${1} ${2}:${3}${4}"),
)
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
_SECOND = 10**9
_DAY = 86_400 * _SECOND


def parse(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text as another type, with null where it is not exactly a value of that type.

    Dates start with the year. A time with an offset gives that instant, in UTC if `dtype` has no
    zone; one without is in UTC. A time is a date only at midnight.

    >>> parse(pl.Series(["2024/3/5", "20240305", "2024-03-05 10:00"]), pl.Date()).to_list()
    [datetime.date(2024, 3, 5), datetime.date(2024, 3, 5), None]
    """
    text = text.cast(pl.String)
    if dtype == pl.String:
        return text
    text = text.str.strip_chars()
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=dtype)
    if isinstance(dtype, pl.Date):
        return _in_units(instants(text), _DAY).cast(pl.Int32).cast(dtype)
    if isinstance(dtype, pl.Datetime):
        return _in_units(instants(text), _NANOSECONDS[dtype.time_unit]).cast(dtype)
    if isinstance(dtype, pl.Time):
        clock = text.set(~text.str.contains(r"^[\d:.,]+$") | ~text.str.contains(":"), None)
        return _in_units(instants("1970-01-01 " + clock), 1).cast(dtype).alias(text.name)
    if dtype.is_integer():
        return _exact_number(text, scale=0).cast(dtype, strict=False)
    if isinstance(dtype, pl.Decimal):
        return _exact_number(text, dtype.scale).cast(dtype, strict=False)
    return text.cast(dtype, strict=False)


def as_text(values: pl.Series) -> pl.Series:
    """Values as text. Bytes that are not UTF-8 are spelt as `\\xe9`, as they are in a folder's name."""
    if values.dtype != pl.Binary:
        return values.cast(pl.String)
    distinct = values.drop_nulls().unique()
    texts = pl.Series([value.decode(errors="backslashreplace") for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, texts, default=None, return_dtype=pl.String).cast(pl.String)


def instants(text: pl.Series) -> pl.Series:
    """Dates and times as nanoseconds since 1970 in UTC, as Int128 so that every year fits."""
    distinct = text.drop_nulls().unique()
    spelt = pl.first().str.strip_chars()
    for pattern, replacement in _RESPELLINGS:
        spelt = spelt.str.replace(pattern, replacement)
    parts = distinct.to_frame().select(spelt.str.strip_chars().str.extract_groups(_TIMESTAMP).struct.unnest())

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    date = pl.concat_str("year", "month", "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    offset = (number("offset_hours") * 60 + number("offset_minutes")) * 60
    seconds = (
        date.cast(pl.Int64) * 86_400
        + (number("hour") * 60 + number("minute")) * 60
        + number("second")
        + pl.when(pl.col("sign") == "-").then(offset).otherwise(-offset)
    )
    fraction = pl.col("fraction").fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64)
    valid = (number("hour") < 24) & (number("minute") < 60) & (number("second") < 60) & (offset < 86_400)
    parsed = parts.select(pl.when(valid).then(seconds.cast(pl.Int128) * _SECOND + fraction)).to_series()
    if distinct.is_empty():
        return text.cast(pl.Int128)
    return text.replace_strict(distinct, parsed, default=None, return_dtype=pl.Int128)


def _in_units(nanoseconds: pl.Series, unit: int) -> pl.Series:
    whole = pl.when(pl.first() % unit == 0).then(pl.first() // unit)
    return nanoseconds.to_frame().select(whole.cast(pl.Int64, strict=False)).to_series()


def _exact_number(text: pl.Series, scale: int) -> pl.Series:
    """Numbers with at most `scale` decimal places. A cast alone would round the others."""
    text = text.str.replace(r"(\.\d*?)0+$", "${1}").str.strip_suffix(".")
    if scale == 0 and (whole := text.cast(pl.Int128, strict=False)).null_count() == text.null_count():
        return whole
    places = text.str.extract(r"\.(\d*?)0*(?:[eE]|$)").str.len_chars().fill_null(0).cast(pl.Int64)
    exponent = text.str.extract(r"[eE]([+-]?\d+)$").cast(pl.Int64, strict=False).fill_null(0)
    return text.set(places - exponent > scale, None).cast(pl.Decimal(38, scale), strict=False)
