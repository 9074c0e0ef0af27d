"""Train on a saved fit, and log both in MLflow: `python jobs/train_mlflow.py DATA ARTIFACT TARGET`.

It prints the model's URI. MLFLOW_TRACKING_URI says where runs are kept.
"""

import sys
from pathlib import Path

import mlflow
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import scalers
from scalers.sklearn import Scaler

# MLflow would ask PyPI for scalers, which is not there. Give the path or git URL that you install it from.
REQUIREMENTS = [f"scalers[sklearn] @ {Path(__file__).resolve().parents[1].as_uri()}", "pandas", "skops"]

# skops loads only the types that it is told to trust.
TRUSTED = ["scalers.sklearn.FrozenScaler"]


def train(data: str, artifact: str, target: str) -> str:
    fitted = scalers.load(artifact)
    table = pl.read_parquet(data).drop_nulls(target).to_pandas()
    model = make_pipeline(Scaler.frozen(fitted), LogisticRegression())
    model.fit(table.drop(columns=target), table[target])

    mlflow.set_experiment("scalers")
    with mlflow.start_run():
        mlflow.log_param("artifact_id", fitted.artifact_id)
        mlflow.log_artifact(artifact)  # for `scalers transform` and `check`; the model holds a copy
        logged = mlflow.sklearn.log_model(
            model, name="model", pip_requirements=REQUIREMENTS, skops_trusted_types=TRUSTED
        )
    return logged.model_uri


if __name__ == "__main__":
    print(train(*sys.argv[1:]))
