"""What someone who comes from pandas and scikit-learn tries first works, or gets a hint on what does."""

import pandas as pd
import polars as pl
import pytest

import scalers
from scalers import Chain, Impute, OneHot, Ordinal, Standard, TargetMean

HOMES = pd.DataFrame({"area": [50, 70], "area_2": [5, 9], "heating": ["wood", "gas"]})


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (lambda: OneHot(handle_unknown="ignore"), "did you mean 'unknown'"),
        (lambda: Impute(fill_value=0), "'value'"),
        (lambda: scalers.Power(method="box-cox"), "family"),
        (lambda: Standard(groupby="heating"), "columns, exclude, by"),
        (lambda: Standard("area", "rooms"), "put them in one list"),
        (lambda: Chain(Impute(), Standard()), "steps=..."),
        (lambda: Chain([Impute(), Standard()]), "steps=[Impute(), Standard()]"),
        (lambda: Chain(steps=["impute"]), '{ method = "impute" }'),
        (lambda: TargetMean(["heating"], target="area"), "row ids"),
        (lambda: scalers.fit(HOMES, [Standard(), OneHot]), "as in OneHot()"),
        (lambda: scalers.fit(HOMES, Impute(["heating"])), "most_frequent"),
        (lambda: scalers.fit(HOMES, where='heating == "gas"'), "write text as 'gas'"),
        (lambda: scalers.fit(HOMES, where='"heatin" IS NULL'), "did you mean 'heating'"),
        (lambda: scalers.fit(HOMES, where="(area > 1) & (area < 60)"), "write AND, OR and NOT"),
        (lambda: scalers.fit(HOMES).transform(HOMES.iloc[0]), "transform_one"),
        (lambda: scalers.fit(HOMES).transform(HOMES.drop(columns="area")), "the fit reads it"),
        (lambda: scalers.fit(HOMES).transform(HOMES.rename(columns={"area": "Area"})), "did you mean 'Area'"),
    ],
)
def test_the_hint_says_what_to_write(mistake, hint):
    with pytest.raises(scalers.ScalersError) as raised:
        mistake()
    assert hint in raised.value.hint


@pytest.mark.parametrize(
    "categories", [HOMES["heating"].unique(), HOMES["heating"], pl.Series(["wood", "gas"])], ids=type
)
def test_categories_may_come_straight_from_a_frame(categories):
    fitted = scalers.fit(HOMES, Ordinal(["heating"], categories=categories))
    assert fitted.transform(HOMES)["heating"].tolist() == [0, 1]


def test_a_transform_of_some_rows_of_one_file_says_what_to_do_instead():
    HOMES.to_parquet("homes.parquet")
    with pytest.raises(scalers.ConfigError, match="hint: transform all of it"):
        scalers.transform("homes.parquet", "out", scalers.fit(HOMES), where="area < 60")
