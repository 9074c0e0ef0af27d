"""What goes into an exported model and comes out of it, and what is refused."""

import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.export.onnx import graph
from tests.support import examples
from tests.support.cli import scalers as command
from tests.support.onnx_runtime import MISSING_INTEGER, MISSING_TEXT, assert_outputs, run, session_of

GROUPED = scalers.Standard(["x"], by=["k"], unseen="null")
NOON = datetime(2026, 3, 29, 12, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

# Two keys, then one that the fit does not see; and the type of their input.
KEYS = {
    "text": (pl.Series(["us", "US", "us "]), "string"),
    "empty text": (pl.Series(["", "赤'\\", "None"]), "string"),
    "categorical": (pl.Series(["a", "b", "c"], dtype=pl.Categorical), "string"),
    "bytes": (pl.Series([b"a", b"b", b"c"]), "string"),
    "uuid": (pl.Series([uuid.UUID(int=at).bytes for at in range(3)]), "string"),
    "boolean": (pl.Series([True, False, None]), "double"),
    "int8": (pl.Series([-1, 0, 1], dtype=pl.Int8), "double"),
    "uint64": (pl.Series([0, 2**53 - 1, 2**53 + 1], dtype=pl.UInt64), "double"),
    "large integer": (pl.Series([2**60, 2**60 + 1, 2**60 + 2]), "int64"),
    "float32": (pl.Series([0.1, 0.7, 0.3], dtype=pl.Float32), "float"),
    "float64": (pl.Series([-0.0, 0.1, 0.1 + 2**-55]), "double"),
    "decimal": (pl.Series([Decimal("0.10"), Decimal("1.15"), Decimal("0.11")]), "double"),
    "date": (pl.Series([date(1969, 12, 31), date(2026, 1, 1), date(1970, 1, 1)]), "int64"),
    "zoned": (
        pl.Series([NOON + at * MICROSECOND for at in range(3)]).dt.convert_time_zone("Europe/Berlin"),
        "int64",
    ),
    "milliseconds": (pl.Series([0, 1, 1000]).cast(pl.Datetime("ms")), "int64"),
    "nanoseconds": (pl.Series([0, 1000, 2000]).cast(pl.Datetime("ns")), "int64"),
    "time": (pl.Series([time(1), time(1, 0, 0, 1), time(2)]), "int64"),
    "duration": (pl.Series([1000, 1_000_000, 1]).cast(pl.Duration("ms")), "int64"),
}


def grouped_frame(keys):
    """Two rows for each of the first two keys, and for the missing one."""
    return pl.DataFrame({"k": keys.gather([0, 0, 1, 1, None, None]), "x": [1, 3, 10, 30, 100, 300]})


def declared(values):
    return [(each.name, each.type.removeprefix("tensor(").removesuffix(")"), each.shape) for each in values]


@pytest.mark.parametrize("kind", KEYS)
def test_every_type_of_key_finds_its_group(kind):
    keys, input_type = KEYS[kind]
    frame = grouped_frame(keys)
    model = scalers.to_onnx(scalers.fit(frame, GROUPED))
    assert declared(session_of(model).get_inputs()) == [
        ("k", input_type, ["rows"]),
        ("x", "double", ["rows"]),
    ]
    assert run(model, frame)[0].tolist() == [-1, 1] * 3
    if keys[2] is not None:
        assert np.isnan(run(model, pl.DataFrame({"k": keys[2:], "x": [1]}))[0]).all()


@pytest.mark.parametrize("kind", KEYS)
def test_every_type_of_key_is_filled_flagged_encoded_and_decoded(kind):
    keys, _ = KEYS[kind]
    frame, new = grouped_frame(keys), pl.DataFrame({"k": keys.gather([0, 1, 2, None])})
    steps = [scalers.Impute(["k"], strategy="most_frequent"), scalers.MissingFlag(["k"])]
    fitted = scalers.fit(frame, [*steps, scalers.Ordinal(["k"], suffix="_code")])
    model = scalers.to_onnx(fitted)
    assert_outputs(model, run(model, new), fitted.transform(new))
    decoder = scalers.to_onnx(scalers.fit(frame, scalers.Ordinal(["k"])), inverse=True)
    decoded = run(decoder, pl.DataFrame({"k": [0, 1, 2, None]}))
    assert_outputs(decoder, decoded, pl.DataFrame({"k": keys[:2].sort().gather([0, 1, None, None])}))


def test_a_flag_alone_takes_each_type_in_its_usual_form():
    frame = pl.DataFrame({kind: keys.gather([0, None]) for kind, (keys, _) in KEYS.items()})
    assert {
        tuple(flags) for flags in run(scalers.to_onnx(scalers.fit(frame, scalers.MissingFlag())), frame)
    } == {(0, 1)}


def test_a_uuid_column_is_text_even_where_its_bytes_spell_a_word():
    ids = [uuid.UUID(bytes=b"sixteen  letters"), uuid.UUID(int=7)]
    pq.write_table(
        pa.table({"k": pa.array([ids[0].bytes] * 2 + [ids[1].bytes] * 2, pa.uuid()), "x": [1, 3, 10, 30]}),
        "a.parquet",
    )
    model = scalers.to_onnx(scalers.fit("a.parquet", GROUPED))
    assert run(model, pl.DataFrame({"k": [str(each) for each in ids], "x": [1, 30]}))[0].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["a", "b"], ["a", "b"]),
        (["01", "2"], [1, 2]),
        (["007", "12"], ["007", "12"]),
        (["2026-01-01", "2026-01-02"], [date(2026, 1, 1), date(2026, 1, 2)]),
    ],
)
def test_a_partition_key_has_the_type_that_its_folders_spell(folders, values):
    for folder, x in zip(folders, ([1, 3], [10, 30]), strict=True):
        Path(f"data/k={folder}").mkdir(parents=True)
        pl.DataFrame({"x": x}).write_parquet(f"data/k={folder}/0.parquet")
    model = scalers.to_onnx(scalers.fit("data", [GROUPED, scalers.Ordinal(["k"], suffix="_code")]))
    scaled, codes = run(model, pl.DataFrame({"k": values, "x": [1, 30]}))
    assert (scaled.tolist(), codes.tolist()) == ([-1, 1], [0, 1])


@pytest.mark.parametrize("kind", ["int8", "large integer", "date", "zoned"])
def test_every_type_of_period_sees_only_the_past(kind):
    periods = KEYS[kind][0].sort()
    training = grouped_frame(periods).drop_nulls()
    model = scalers.to_onnx(scalers.fit(training, scalers.Standard(["x"], as_of="k", window=1, min_rows=1)))
    new = pl.DataFrame({"k": periods.gather([0, 1, 2, None]), "x": [30] * 4})
    np.testing.assert_array_equal(run(model, new)[0], [np.nan, 28, 1, np.nan])


def test_a_column_that_is_both_key_and_number_is_one_input():
    frame = pl.DataFrame({"k": [2**60, 2**61, None]})
    model = scalers.to_onnx(
        scalers.fit(frame, [scalers.Standard(["k"], suffix="_z"), scalers.Ordinal(["k"])])
    )
    assert declared(session_of(model).get_inputs()) == [("k", "int64", ["rows"])]
    np.testing.assert_array_equal(run(model, frame), [[-1, 1, np.nan], [0, 1, np.nan]])


def test_the_model_states_its_fit_and_its_sentinels():
    fitted = scalers.fit(examples.orders(), scalers.Ordinal(["colour", "day"]))
    model = scalers.to_onnx(fitted)
    assert session_of(model).get_modelmeta().custom_metadata_map == {
        "artifact_id": fitted.artifact_id,
        "missing_text": MISSING_TEXT,
        "missing_integer": str(MISSING_INTEGER),
    }
    assert model.graph.input[1].doc_string == "days since 1970-01-01; -2^63 if missing"


def test_any_names_stay_apart():
    frame = pl.DataFrame({name: [1, 3] for name in ["t0", "t1", "x", "x_out", "赤 'a'"]})
    model = scalers.to_onnx(scalers.fit(frame))
    assert [each.name for each in model.graph.input] == frame.columns
    assert [each.name for each in model.graph.output] == [f"{name}_out_" for name in frame.columns]
    assert [each.tolist() for each in run(model, frame)] == [[-1, 1]] * 5


@pytest.mark.parametrize(
    ("step", "bad", "message"),
    [
        (scalers.Standard(["x"], by=["k"], unseen="error"), {"k": "new"}, "unseen group"),
        (scalers.Ordinal(["k"], unknown="error"), {"k": "new"}, "'k' holds the unknown category"),
        (scalers.OneHot(["k"], drop="first"), {"k": "new"}, "'k' holds the unknown category"),
        (scalers.Power(["x"], family="box-cox"), {"x": 0}, "Box-Cox needs values above 0"),
        (scalers.Standard(["v"], log1p=True), {"v": [1, -2]}, "log1p needs values above -1"),
    ],
)
def test_a_row_that_the_file_job_refuses_fails_the_run(step, bad, message):
    frame = grouped_frame(pl.Series(["a", "b"])).with_columns(v=pl.concat_list("x", "x"))
    model = scalers.to_onnx(scalers.fit(frame, step))
    assert len(run(model, frame)[0]) == frame.height
    with pytest.raises(Exception, match=message):
        run(model, pl.DataFrame([*frame.to_dicts(), frame.row(0, named=True) | bad]))


def test_inputs_of_unequal_lengths_fail_the_run():
    model = scalers.to_onnx(scalers.fit(pl.DataFrame({"a": [1, 2], "b": [3, 4]})))
    with pytest.raises(Exception, match=r"(?i)invalid expand shape|broadcast"):
        session_of(model).run(None, {"a": np.ones(2), "b": np.ones(3)})


def test_a_vector_of_another_width_fails_the_run():
    model = scalers.to_onnx(scalers.fit(pl.DataFrame({"v": [[1, 2], [3, 4]]}), scalers.Standard(["v"])))
    with pytest.raises(Exception, match="invalid dimensions"):
        session_of(model).run(None, {"v": np.ones((1, 3))})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (pl.Series(["a", MISSING_TEXT]), "stands for missing text"),
        (pl.Series(["a", "a\0b"]), "NUL"),
        (pl.Series([b"a", b"\xff"]), "UTF-8"),
        (pl.Series([1, MISSING_INTEGER]), "int64"),
        (pl.Series([1, 2**63], dtype=pl.UInt64), "int64"),
        (pl.Series([0, 1]).cast(pl.Datetime("ns")), "microseconds"),
        (pl.Series([0, 1]).cast(pl.Duration("ns")), "microseconds"),
        (pl.Series([0, 1]).cast(pl.Time), "microseconds"),
        (pl.Series([Decimal(1), Decimal("1.00000000000000000001")]), "digits"),
    ],
)
def test_a_key_that_onnx_cannot_hold_is_refused(keys, cause):
    with pytest.raises(scalers.ConfigError, match=f"column 'k'.*{cause}"):
        scalers.to_onnx(scalers.fit(grouped_frame(keys), GROUPED))


def test_categories_that_are_logarithms_are_refused():
    step = scalers.Chain(["x"], steps=[scalers.Standard(log1p=True), scalers.Ordinal()])
    with pytest.raises(scalers.ConfigError, match="'x': its categories are logarithms"):
        scalers.to_onnx(scalers.fit(pl.DataFrame({"x": [1, 2]}), step))


def test_quantiles_that_only_the_last_digits_of_a_logarithm_tell_apart_are_refused():
    frame = pl.DataFrame({"x": [0.0, 1, 1 + 1e-14, 2, 3]})
    [ranks] = run(scalers.to_onnx(scalers.fit(frame, scalers.Quantile())), frame)
    assert ranks.tolist() == [0, 0.25, 0.5, 0.75, 1]
    with pytest.raises(scalers.ConfigError, match="'x': some of its quantiles"):
        scalers.to_onnx(scalers.fit(frame, scalers.Quantile(log1p=True)))


def test_a_column_without_a_name_is_refused():
    with pytest.raises(scalers.ConfigError, match="needs a name"):
        scalers.to_onnx(scalers.fit(pl.DataFrame({"": [1, 2]})))


def test_parameters_past_the_limit_of_a_model_are_refused(monkeypatch):
    fitted = scalers.fit(examples.sales(), examples.step("quantile"))
    monkeypatch.setattr(graph, "MOST_BYTES", 1000)
    with pytest.raises(scalers.LimitError, match="1,000 bytes"):
        scalers.to_onnx(fitted)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(scalers.ConfigError, match="`onnx` extra"):
        scalers.to_onnx(scalers.fit(examples.sales()))


def test_the_command_exports_folds_only_for_new_rows():
    fitted = scalers.fit(examples.orders(), examples.table_step("target"), output="a.parquet")
    assert "--new-rows" in command("export", "a.parquet", "--onnx", "a.onnx", code=2).output
    assert not Path("a.onnx").exists()
    command("export", "a.parquet", "--onnx", "a.onnx", "--new-rows")
    model, new = onnx.load("a.onnx"), examples.orders(new=True)
    assert [each.name for each in model.graph.input] == ["colour", "gift"]
    assert_outputs(model, run(model, new), fitted.transform(new, new_rows=True))


def test_the_command_exports_an_inverse():
    scalers.fit(pl.DataFrame({"x": [10, 14]}), output="a.parquet")
    command("export", "a.parquet", "--onnx", "a.onnx", "--inverse")
    assert run(onnx.load("a.onnx"), pl.DataFrame({"x": [2]}))[0].tolist() == [16]


@pytest.mark.parametrize("flags", [[], ["--onnx", "a.onnx", "--dialect", "duckdb"], ["--onnx", "a.parquet"]])
def test_the_command_needs_one_format_and_never_replaces_the_artifact(flags):
    scalers.fit(pl.DataFrame({"x": [10, 14]}), output="a.parquet")
    assert "hint:" in command("export", "a.parquet", *flags, code=1 if "a.parquet" in flags else 2).output
    assert scalers.load("a.parquet").columns == ["x"]
