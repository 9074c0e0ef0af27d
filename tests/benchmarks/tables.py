"""Random tables, from which the datasets are written."""

import numpy as np
import pyarrow as pa

KINDS = [
    lambda random, rows: random.normal(5, 2, rows),
    lambda random, rows: random.lognormal(0, 1, rows),
    lambda random, rows: random.normal(0, 1, rows).astype(np.float32),
    lambda random, rows: random.poisson(20, rows),
    lambda random, rows: random.integers(0, 100, rows, np.int16),
    lambda random, rows: random.lognormal(3, 1, rows).round(2),
    lambda random, rows: pa.array(random.normal(0, 1, rows), mask=random.random(rows) < 0.1),
    lambda random, rows: random.exponential(1, rows) * (random.random(rows) > 0.8),
]

# The distinct values of each text column of clicks. The last seven outgrow PyArrow's dictionary page.
CARDINALITIES = [
    *(
        3,
        4,
        10,
        14,
        17,
        24,
        27,
        100,
        300,
        580,
        630,
        1_400,
        2_100,
        3_200,
        5_600,
        5_700,
        12_000,
        15_000,
        30_000,
    ),
    *range(240_000, 300_001, 10_000),
]
CLICK_COUNTS = tuple(f"n{number}" for number in range(13))
CLICK_TEXT = tuple(f"t{number}" for number in range(len(CARDINALITIES)))

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def numbers(random, rows, columns, stores=1000):
    scaled = {f"c{number}": KINDS[number % len(KINDS)](random, rows) for number in range(columns)}
    return pa.table({"id": np.arange(rows), "store": random.integers(0, stores, rows, np.int32), **scaled})


def hex_text(values):
    """Eight hex digits for each integer, in an order that looks random. Distinct integers stay distinct."""
    scrambled = np.asarray(values, np.uint32) * np.uint32(2_654_435_761)
    digits = _HEX_DIGITS[(scrambled[:, None] >> np.arange(28, -1, -4, dtype=np.uint32)) & 15]
    offsets = np.arange(len(digits) + 1, dtype=np.int32) * 8
    return pa.StringArray.from_buffers(len(digits), pa.py_buffer(offsets), pa.py_buffer(digits))


def zipf(random, rows, distinct):
    """Integers below `distinct`, where the k-th commonest has a share in proportion to 1 / k."""
    shares = np.cumsum(1 / np.arange(1, distinct + 1))
    return np.searchsorted(shares, random.random(rows) * shares[-1])


def clicks(random, rows, cardinalities):
    """In the shape of Criteo's click log: a label, counts with gaps, and hashed categories."""
    columns = {"label": (random.random(rows) < 0.25).astype(np.int8)}
    for number, name in enumerate(CLICK_COUNTS):
        counts = random.lognormal(number / 5, 1.2, rows).astype(np.int32)
        columns[name] = pa.array(counts, mask=random.random(rows) < 0.2)
    for number, (name, distinct) in enumerate(zip(CLICK_TEXT, cardinalities, strict=True)):
        columns[name] = hex_text(np.arange(distinct) + (number << 24)).take(zipf(random, rows, distinct))
    return pa.table(columns)


def mixed(random, rows, columns, stores):
    """`numbers`, with a label, a text column of 12 values and one of 500."""
    table = numbers(random, rows, columns, stores)
    table = table.append_column("label", pa.array(random.random(rows) < 0.3).cast("int8"))
    table = table.append_column("kind", hex_text(zipf(random, rows, 12)))
    return table.append_column("city", hex_text(zipf(random, rows, 500)))


def vectors(random, rows, width):
    values = random.random(rows * width, np.float32)
    return pa.table({"id": np.arange(rows), "vector": pa.FixedSizeListArray.from_arrays(values, width)})
