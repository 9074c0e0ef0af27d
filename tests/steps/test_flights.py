"""A real table, prepared whole, beside scikit-learn's ColumnTransformer."""

import numpy as np
import polars as pl
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import scalers
from tests.support.flights import NUMBERS, flights, whole_table_steps
from tests.support.twins import FoldedTargetEncoder, MergedBins


def column_transformer(folds):
    one_hot = preprocessing.OneHotEncoder(
        max_categories=10, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    # Rare tail numbers share the last code with unknown ones, as the comparison below makes them.
    ordinal = preprocessing.OrdinalEncoder(
        min_frequency=5, handle_unknown="use_encoded_value", unknown_value=-1
    )
    return ColumnTransformer(
        [
            (
                "numbers",
                make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler()),
                NUMBERS,
            ),
            ("flags", impute.MissingIndicator(features="all"), ["wind_gust", "pressure"]),
            ("onehot", one_hot, ["carrier", "origin"]),
            ("ordinal", ordinal, ["tailnum"]),
            ("target", FoldedTargetEncoder(folds), ["dest"]),
            ("bins", MergedBins(10), ["distance"]),
        ]
    )


def score(training, training_labels, test, test_labels):
    model = LogisticRegression(solver="newton-cholesky").fit(training[::10], training_labels[::10])
    return model.score(test, test_labels)


def test_flights_equal_a_column_transformer_in_every_column():
    table = flights().drop_nulls("late")
    table.write_parquet("flights", partition_by="month")
    fitted = scalers.fit("flights", whole_table_steps(), where="month <= 9")
    scalers.transform("flights", "training", fitted, where="month <= 9")
    scalers.transform("flights", "test", fitted, where="month > 9", new_rows=True)
    ours = [
        pl.read_parquet(name).sort("flight_id")[fitted.output_columns].to_numpy()
        for name in ("training", "test")
    ]

    training, test = (table.filter(rows).to_pandas() for rows in (pl.col("month") <= 9, pl.col("month") > 9))
    twin = column_transformer(training["flight_id"] % 5)
    theirs = [twin.fit_transform(training, training["late"].astype(float)), twin.transform(test)]
    tailnum = twin.output_indices_["ordinal"].start
    theirs[1][theirs[1][:, tailnum] == -1, tailnum] = theirs[0][:, tailnum].max()

    names = [name.split("__")[1].removesuffix("_sklearn") for name in twin.get_feature_names_out()]
    names[7:9] = ["wind_gust_missing", "pressure_missing"]
    assert fitted.output_columns == names
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)
    scores = [score(rows[0], training["late"], rows[1], test["late"]) for rows in (ours, theirs)]
    assert scores[0] == scores[1] > 0.85
