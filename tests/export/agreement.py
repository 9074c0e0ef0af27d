"""What exported SQL must do on any engine. A subclass gives the `dialect` and a `run` fixture."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import scalers
from tests.support import examples
from tests.support.files import write


class SqlAgreement:
    dialect: str

    def check(self, run, fitted, frame, tolerance=1e-9):
        found = run(scalers.to_sql(fitted, self.dialect, "data"), frame).sort("id")
        examples.assert_same(found, fitted.transform(frame), tolerance)

    @pytest.mark.parametrize("grouped", [False, True])
    @pytest.mark.parametrize("variant", examples.VARIANTS)
    def test_every_method(self, run, variant, grouped):
        training = examples.sales().with_columns(b=pl.when(pl.col("shop").is_not_null()).then("b"))
        fitted = scalers.fit(training, examples.step(variant, grouped))
        self.check(run, fitted, examples.new_sales(), 1e-6 if variant == "quantile-normal" else 1e-9)

    def test_narrow_negative_and_float32_columns(self, run):
        years = np.array([1990, 2018, 2020, 2021, 2022])
        frame = pl.DataFrame(
            {
                "id": range(5),
                "up": years,
                "down": -years,
                "both": [-9, -1e-7, 0, 2, 40],
                "f": np.float32(years),
            },
            strict=False,
        )
        self.check(
            run, scalers.fit(frame, [scalers.Power(["up", "down", "both"]), scalers.Standard(["f"])]), frame
        )

    def test_unseen_groups_can_be_null_or_an_error(self, run):
        self.check(
            run,
            scalers.fit(examples.sales(), examples.step("robust", True, unseen="null")),
            examples.new_sales(),
        )
        strict = scalers.fit(examples.sales(), examples.step("robust", True, unseen="error"))
        self.check(run, strict, examples.sales())
        with pytest.raises(Exception, match="unseen group for"):
            run(scalers.to_sql(strict, self.dialect), examples.new_sales())

    def test_a_value_outside_the_domain_is_an_error(self, run):
        fitted = scalers.fit(pl.DataFrame({"x": [1, 2]}), scalers.Standard(log1p=True))
        with pytest.raises(Exception, match="log1p needs values above -1"):
            run(scalers.to_sql(fitted, self.dialect), pl.DataFrame({"x": [-3]}))

    def test_names_and_keys_stay_text(self, run):
        name, key = "x\"; DROP TABLE `data` --'", "'); DROP TABLE data; --\\"
        frame = pl.DataFrame({"id": range(4), name: [0, 2, 10, 14], "select": [key, key, "\n%s", "\n%s"]})
        self.check(run, scalers.fit(frame, scalers.Standard([name], by=["select"], unseen="error")), frame)

    def test_keys_match_across_types(self, run):
        for number, zip_code in enumerate(["007", "12"]):
            write(
                f"in/zip={zip_code}/day=2026-01-01/a.parquet",
                {"id": [0, 1], "x": [number * 10, number * 10 + 2], "n": [1, 1]},
            )
        fitted = scalers.fit("in", scalers.Standard(["x"], by=["zip", "day", "n"], unseen="null"))
        self.check(
            run,
            fitted,
            pl.DataFrame(
                {
                    "id": range(3),
                    "x": [2, 12, 5],
                    "n": [1.0] * 3,
                    "zip": [7, 12, 8],
                    "day": [date(2026, 1, 1)] * 3,
                }
            ),
        )

    def test_vectors(self, run):
        frame = pl.DataFrame({"id": range(3), "v": [[3.0, 4.0], None, [0.0, 2.0]]})
        fitted = scalers.fit(frame, [scalers.UnitLength(["v"]), scalers.MinMax(["v"], suffix="_01")])
        assert run(scalers.to_sql(fitted, self.dialect), frame).sort("id").rows() == [
            (0, [0.6, 0.8], [1, 1]),
            (1, None, None),
            (2, [0, 1], [0, 0]),
        ]
