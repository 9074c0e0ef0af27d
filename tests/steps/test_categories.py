"""Ordinal, one-hot and frequency encoding, beside scikit-learn's and pandas' results."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import scalers
from scalers import Chain, ConfigError, DataError, Frequency, Impute, LimitError, OneHot, Ordinal, Standard
from tests.support.files import read_all, write, write_parts

# In each list, the last value is one that training does not have.
VALUES = {
    "text": ["", " ", "a", "A", "ab", "é", "e\u0301", "赤", "😀", "\uffff", "ש", "null", "10", "9", "new"],
    "integer": [-(2**62), -1, 0, 2, 10, 2**53, 2**53 + 1, 7],
    "float": [-1.5, 0.0, 0.1, 3.0, 1e300, 0.25],
    "boolean": [True, False, True],
    "date": [date(1969, 12, 31), date(2024, 2, 29), date(2024, 10, 1), date(2024, 9, 1), date(2030, 1, 1)],
}


def draw(kind, seed):
    """Training values with many tied counts, values to encode, and caps on the categories."""
    random = np.random.default_rng(seed)
    known = pl.Series("x", VALUES[kind][:-1])
    positions = np.repeat(np.arange(len(known)), random.integers(1, 5, len(known)))
    training = known.gather(random.permutation(positions)).extend_constant(None, int(random.integers(0, 3)))
    caps = {
        "min_frequency": [None, 2, 4, 0.1][random.integers(4)],
        "max_categories": [None, None, 1, 2, 4][random.integers(5)],
    }
    return training, pl.Series("x", [*VALUES[kind], None]), caps


def as_objects(values):
    """Without missing values, which scikit-learn counts as a category that may be infrequent."""
    return np.array(values.drop_nulls().to_list(), object)[:, None]


def in_rows(caps, values):
    """A share is of all rows, also of those that scikit-learn is not shown."""
    share = caps["min_frequency"]
    return caps | {"min_frequency": int(np.ceil(share * len(values)))} if share and share < 1 else caps


@pytest.mark.parametrize("kind", VALUES)
def test_codes_are_those_of_ordinal_encoder(kind):
    for seed in range(25):
        training, new, caps = draw(kind, seed)
        twin = OrdinalEncoder(**in_rows(caps, training), handle_unknown="use_encoded_value", unknown_value=-1)
        expected = twin.fit(as_objects(training)).transform(as_objects(new))[:, 0]
        infrequent = getattr(twin, "infrequent_categories_", [None])[0]
        expected[expected == -1] = len(twin.categories_[0]) - (0 if infrequent is None else len(infrequent))

        codes = scalers.fit(training.to_frame(), Ordinal(["x"], **caps)).transform(new.to_frame())["x"]
        assert codes.dtype == pl.Int32
        assert codes.to_list() == [*expected, None], (seed, caps)


@pytest.mark.parametrize("kind", VALUES)
def test_columns_are_those_of_one_hot_encoder(kind):
    for seed in range(25):
        training, new, caps = draw(kind, seed)
        twin = OneHotEncoder(
            **in_rows(caps, training), handle_unknown="infrequent_if_exist", sparse_output=False
        )
        expected = twin.fit(as_objects(training)).transform(as_objects(new))

        made = scalers.fit(training.to_frame(), OneHot(["x"], **caps)).transform(new.to_frame())
        assert set(made.dtypes) == {pl.Int8}
        if training.has_nulls():
            flag = made.columns[-1 - (made.columns[-1] == "x_infrequent")]
            assert flag.startswith("x_null")
            assert made[flag].to_list() == new.is_null().to_list()
            made = made.drop(flag)
        np.testing.assert_array_equal(made[:-1].to_numpy(), expected, str((seed, caps)))


@pytest.mark.parametrize("drop", ["first", "if_binary"])
@pytest.mark.parametrize("values", [["b", "a"], ["b", "c", "a"]])
def test_drop_leaves_out_the_columns_that_one_hot_encoder_does(drop, values):
    frame, twin = pl.DataFrame({"x": values}), OneHotEncoder(drop=drop, sparse_output=False)
    fitted = scalers.fit(frame, OneHot(drop=drop))
    np.testing.assert_array_equal(fitted.transform(frame).to_numpy(), twin.fit_transform(frame))
    assert fitted.output_columns == list(twin.get_feature_names_out(["x"]))
    assert fitted.inverse_transform(fitted.transform(frame)).equals(frame)


@pytest.mark.parametrize("kind", VALUES)
def test_frequencies_are_those_of_pandas(kind):
    training, new, _ = draw(kind, 0)
    for normalize in (True, False):
        counts = training.drop_nulls().to_pandas(use_pyarrow_extension_array=True).value_counts(normalize)
        fitted = scalers.fit(training.to_frame(), Frequency(["x"], normalize=normalize))
        expected = [None if value is None else dict(counts.items()).get(value, 0) for value in new]
        assert fitted.transform(new.to_frame())["x"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("kind", VALUES)
def test_one_file_and_37_give_the_same_codes_cached_or_merged(kind):
    training, new, _ = draw(kind, 1)
    table = training.sample(300, with_replacement=True, seed=0).to_frame().to_arrow()
    steps = [
        Ordinal(["x"], order="frequency", max_categories=4, suffix="_code"),
        OneHot(["x"], min_frequency=25),
    ]
    expected = scalers.fit(write("one.parquet", table), steps).transform(new.to_frame())
    write_parts("parts", table, 37)
    fits = [scalers.fit("parts", steps, cache="cache") for _ in ("cold", "warm")]
    halves = [
        scalers.fit(write(f"{at}.parquet", half), steps) for at, half in enumerate([table[:9], table[9:]])
    ]
    for fitted in (*fits, scalers.merge(halves)):
        assert fitted.transform(new.to_frame()).equals(expected)


def test_a_value_that_is_rare_in_every_file_but_common_overall_is_kept():
    for part in range(6):
        write(f"in/{part}.parquet", {"x": [f"local {part}"] * 3 + ["everywhere"]})
    assert scalers.fit("in", OneHot(max_categories=2)).output_columns == ["x_everywhere", "x_infrequent"]


def test_categories_lists_each_code_and_weighted_count():
    frame = pl.DataFrame({"x": ["b", "a", "b", "c"], "w": [1.0, 2.5, 3, 0.5]})
    fitted = scalers.fit(frame, Ordinal(order="frequency", min_frequency=1), weight="w")
    assert fitted.categories("x").rows() == [("b", 0, 4), ("a", 1, 2.5), ("c", 2, 0.5)]


def test_given_categories_set_the_order_and_make_others_unknown():
    frame = pl.DataFrame({"size": ["L", "S", "XXL", None]})
    fitted = scalers.fit(frame, Ordinal(categories=["S", "M", "L"]))
    assert fitted.transform(frame)["size"].to_list() == [2, 0, 3, None]
    assert fitted.transform_one({"size": "M"}) == {"size": 1}


def test_an_unknown_value_gets_the_last_code_null_or_an_error():
    training, new = pl.DataFrame({"x": ["a", "b"]}), pl.DataFrame({"x": ["b", "c"]})
    with pytest.warns(scalers.ScalersWarning, match="x"):
        assert scalers.fit(training, Ordinal()).transform(new)["x"].to_list() == [1, 2]
    assert scalers.fit(training, Ordinal(unknown="null")).transform(new)["x"].to_list() == [1, None]
    assert scalers.fit(training, OneHot()).transform(new).rows() == [(0, 1), (0, 0)]
    assert scalers.fit(training, OneHot(unknown="null")).transform(new).rows() == [(0, 1), (None, None)]
    for step in (Ordinal(unknown="error"), OneHot(unknown="error"), OneHot(drop="first")):
        with pytest.raises(DataError, match="column 'x' holds the unknown category 'c'"):
            scalers.fit(training, step).transform(new)


def test_one_hot_names_never_collide_even_by_letter_case():
    frame = pl.DataFrame({"x": ["a", "A", "null", None, "b", "a_2"], "x_b": range(6)})
    fitted = scalers.fit(frame, OneHot())
    made = fitted.transform(frame)
    assert made.columns == ["x_A", "x_a_3", "x_a_2", "x_b_2", "x_null", "x_null_2", "x_b"]
    assert fitted.inverse_transform(made).equals(frame)


def test_with_a_suffix_the_column_stays_and_indicators_go_last():
    frame = pl.DataFrame({"x": ["a", "b"], "y": [1, 2]})
    assert scalers.fit(frame, OneHot(suffix="_is")).transform(frame).columns == ["x", "y", "x_is_a", "x_is_b"]
    assert scalers.fit(frame, OneHot()).transform(frame).columns == ["x_a", "x_b", "y"]


@pytest.mark.parametrize("encoder", [Ordinal, OneHot])
def test_an_inverse_decodes_a_by_key_first(encoder):
    frame = pl.DataFrame({"shop": ["a", "a", "b", "b"], "x": [1.0, 3, 100, 300]})
    fitted = scalers.fit(frame, [encoder(["shop"]), Standard(["x"], by=["shop"])])
    scaled = fitted.transform(frame)
    assert scaled["x"].to_list() == [-1, 1, -1, 1]
    assert fitted.inverse_transform(scaled).equals(frame)
    assert fitted.inverse_transform_one(scaled.row(3, named=True)) == frame.row(3, named=True)
    scalers.transform(write("in/data.parquet", scaled).parent, "back", fitted, inverse=True)
    assert pl.DataFrame(read_all("back")).equals(frame)


def test_the_inverse_of_the_shared_code_is_null():
    frame = pl.DataFrame({"x": ["a", "a", "b"]})
    for encoder in (Ordinal, OneHot):
        fitted = scalers.fit(frame, encoder(min_frequency=2))
        assert fitted.inverse_transform(fitted.transform(frame))["x"].to_list() == ["a", "a", None]


class TestKeepCodes:
    @staticmethod
    def weeks(seed):
        random = np.random.default_rng(seed)
        for _ in range(4):
            names = random.choice([*"abcdefghijkl", None], random.integers(2, 8), replace=False)
            yield pl.DataFrame({"x": pl.Series([*np.repeat(names, random.integers(1, 5, len(names))), "m"])})

    def test_every_old_code_survives_as_categories_come_and_go(self):
        for seed in range(15):
            fitted, codes = None, {}
            for week, frame in enumerate(self.weeks(seed)):
                step = Ordinal(order=["sorted", "frequency"][week % 2], min_frequency=2)
                fitted = scalers.fit(frame, step, keep_codes=fitted)
                frequent = frame.drop_nulls()["x"].value_counts().filter(pl.col("count") >= 2)["x"]
                for name in ("never seen", *frequent):
                    codes.setdefault(name, fitted.transform_one({"x": name})["x"])
                assert {name: fitted.transform_one({"x": name})["x"] for name in codes} == codes
                assert sorted(codes.values()) == list(range(len(codes)))

    def test_every_old_column_keeps_its_place_and_meaning(self):
        for seed in range(15):
            old = None
            for frame in self.weeks(seed):
                fitted = scalers.fit(frame, OneHot(min_frequency=2), keep_codes=old)
                if old:
                    assert fitted.output_columns[: len(old.output_columns)] == old.output_columns
                for name in set(fitted.output_columns) - {"x_infrequent"}:
                    row = fitted.transform_one({"x": None if name == "x_null" else name[2:]})
                    assert [column for column, value in row.items() if value] == [name]
                old = fitted

    def test_new_categories_come_after_the_reserved_code(self):
        scalers.fit(pl.DataFrame({"x": ["b", "d"]}), Ordinal()).save("old.parquet")
        fitted = scalers.fit(pl.DataFrame({"x": ["a", "d"]}), Ordinal(), keep_codes="old.parquet")
        assert fitted.transform(pl.DataFrame({"x": list("bd?a")}))["x"].to_list() == [0, 1, 2, 3]

    @pytest.mark.parametrize("step", [Ordinal(), OneHot(), Ordinal(["x"])], ids=repr)
    def test_a_column_that_has_no_value_left_keeps_them(self, step):
        frame = pl.DataFrame({"x": ["b", "d", None]})
        old = scalers.fit(frame, step)
        assert scalers.fit(frame[2:], step, keep_codes=old).transform(frame).equals(old.transform(frame))

    def test_a_column_of_another_type_is_refused(self):
        old = scalers.fit(pl.DataFrame({"x": ["b"]}), Ordinal())
        with pytest.raises(DataError, match="'x' is Int64, but its kept codes are of String"):
            scalers.fit(pl.DataFrame({"x": [1]}), Ordinal(["x"]), keep_codes=old)

    def test_a_chain_keeps_them_too_and_a_column_without_old_codes_is_reported(self):
        chain = Chain(["x"], steps=[Impute(strategy="constant", value="none"), Ordinal()])
        old = scalers.fit(pl.DataFrame({"x": ["z", None]}), chain)
        frame = pl.DataFrame({"x": ["a", "z", None], "y": ["p", "q", "q"]})
        with pytest.warns(scalers.ScalersWarning, match=r"\by\b"):
            fitted = scalers.fit(frame, [chain, Ordinal(["y"])], keep_codes=old)
        assert fitted.transform(frame)["x"].to_list() == [3, 1, 0]


def test_an_id_column_is_refused_by_one_hot():
    write("in/data.parquet", {"id": [f"user {number}" for number in range(1001)]})
    with pytest.raises(LimitError, match=r"(?s)'id' has 1,001 categories.*max_categories"):
        scalers.fit("in", OneHot())


def test_a_category_that_is_a_number_in_one_file_and_text_in_another_is_refused():
    write("in/a.parquet", {"zip": [1234, 50000]})
    write("in/b.parquet", {"zip": ["01234", "N/A"]})
    with pytest.raises(DataError, match=r"'zip' holds 'N/A'.*int64 in .*a.parquet.*string in .*b.parquet"):
        scalers.fit("in", Ordinal(["zip"]))


def test_whole_numbers_of_any_type_are_one_category():
    write("in/a.parquet", {"x": np.array([1, 2], np.int8)})
    write("in/b.parquet", {"x": [2.0, 3.0, None]})
    assert scalers.fit("in", OneHot(["x"])).output_columns == ["x_1", "x_2", "x_3", "x_null"]


def test_two_steps_that_take_the_rest_of_one_type_point_to_chain():
    with pytest.raises(ConfigError, match="Chain"):
        scalers.fit(pl.DataFrame({"x": ["a"]}), [Ordinal(), OneHot()])


def test_a_step_that_finds_no_column_is_reported_unless_no_step_finds_any():
    frame = pl.DataFrame({"x": [1, 3]})
    fitted = scalers.fit(frame, [Ordinal(), Standard()])
    assert (fitted.output_columns, fitted.result.reports) == (["x"], {"no_columns": {"ordinal": 1}})
    with pytest.raises(DataError, match="no text, categorical or boolean column for ordinal"):
        scalers.fit(frame, Ordinal())
