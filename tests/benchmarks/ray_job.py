"""The whole-table job on Ray Data: a script for Ray's own virtual environment, run under `serve`."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray
from ray.data.preprocessors import Chain, OrdinalEncoder, StandardScaler
from serve import serve


def whole_table(files, numbers, text, output):
    def take_logs(table):
        for name in numbers:
            logs = pc.log1p(table[name].fill_null(0).cast(pa.float64()))
            table = table.set_column(table.schema.get_field_index(name), name, logs)
        return table

    def narrow(table):
        types = dict.fromkeys(numbers, np.float32) | dict.fromkeys(text, np.int32)
        columns = {name: table[name] for name in table.column_names}
        return pa.table(
            columns | {name: table[name].cast(pa.from_numpy_dtype(kind)) for name, kind in types.items()}
        )

    logs = ray.data.read_parquet(files).map_batches(take_logs, batch_format="pyarrow", batch_size=None)
    prepared = Chain(StandardScaler(numbers), OrdinalEncoder(text)).fit_transform(logs)
    prepared.map_batches(narrow, batch_format="pyarrow", batch_size=None).write_parquet(output)
    os.sync()


if __name__ == "__main__":
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    serve(whole_table)
    ray.shutdown()
