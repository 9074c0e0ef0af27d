"""The example in jobs/ logs a model in MLflow, and another process loads it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

import scalers
from scalers import Chain, Impute, OneHot, Standard, TargetMean
from tests.support.flights import flights

ROOT = Path(__file__).parents[2]


def test_a_logged_model_predicts_as_one_trained_on_the_transform_jobs_output(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")  # read as MLflow is imported
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("mlruns").resolve().as_uri())
    import mlflow

    table = flights().select("dep_delay", "origin", "dest", "flight_id", "late").drop_nulls("late")
    table[:5000].write_parquet("train.parquet")
    steps = [
        Chain(["dep_delay"], steps=[Impute(), Standard()]),
        OneHot(["origin"]),
        TargetMean(["dest"], target="late", fold_by="flight_id"),
    ]
    fitted = scalers.fit("train.parquet", steps, output="fit.parquet")
    job = [sys.executable, ROOT / "jobs/train_mlflow.py", "train.parquet", "fit.parquet", "late"]
    uri = subprocess.run(job, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1]
    Path("fit.parquet").unlink()

    scalers.transform("train.parquet", "scaled.parquet", fitted)
    scaled, new = pl.read_parquet("scaled.parquet"), table[-500:].drop("flight_id", "late")
    twin = LogisticRegression().fit(scaled[fitted.output_columns].to_numpy(), scaled["late"])
    features = fitted.transform(new, new_rows=True)[fitted.output_columns].to_numpy()
    np.testing.assert_allclose(
        mlflow.sklearn.load_model(uri).predict_proba(new), twin.predict_proba(features)
    )
    assert mlflow.pyfunc.load_model(uri).predict(new.to_pandas()).tolist() == twin.predict(features).tolist()

    [run] = mlflow.search_runs(experiment_names=["scalers"], output_format="list")
    logged = mlflow.artifacts.download_artifacts(run_id=run.info.run_id, artifact_path="fit.parquet")
    assert scalers.load(logged).artifact_id == run.data.params["artifact_id"] == fitted.artifact_id
