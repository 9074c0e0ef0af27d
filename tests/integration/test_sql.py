import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import polars as pl
import psycopg
import pytest
from psycopg import sql

import scalers
from tests.export.agreement import SqlAgreement
from tests.support import servers

TYPES = {
    pl.Int64: "bigint",
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.String: "text",
    pl.Date: "date",
    pl.List: "float8[]",
}


@pytest.fixture(scope="module")
def postgres():
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), servers.free_port()
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-sync"],
            check=True,
            capture_output=True,
            **options,
        )
        with servers.process(
            [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder], **options
        ) as server:
            servers.wait_until(
                lambda: (
                    not subprocess.run(
                        [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                    ).returncode
                )
            )
            with psycopg.connect(
                host="127.0.0.1", port=port, user="test", dbname="postgres", autocommit=True
            ) as connection:
                yield connection
            server.send_signal(signal.SIGINT)
            server.wait(30)


class TestPostgres(SqlAgreement):
    dialect = "postgres"

    @pytest.fixture
    def run(self, postgres):
        def run(select, frame):
            columns = (
                sql.Identifier(name) + sql.SQL(f" {TYPES[dtype.base_type()]}")
                for name, dtype in frame.schema.items()
            )
            postgres.execute(
                sql.SQL("DROP TABLE IF EXISTS data; CREATE TABLE data ({})").format(
                    sql.SQL(", ").join(columns)
                )
            )
            with postgres.cursor().copy("COPY data FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            found = postgres.execute(select, binary=True)
            return pl.DataFrame(
                found.fetchall(),
                [column.name for column in found.description],
                orient="row",
                infer_schema_length=None,
            )

        return run


class TestSpark(SqlAgreement):
    dialect = "spark"

    @pytest.fixture
    def run(self, spark):
        def run(select, frame):
            frame.write_parquet(path := Path(tempfile.mkdtemp(dir=".")).resolve() / "data.parquet")
            spark.read.parquet(str(path)).createOrReplaceTempView("data")
            return pl.DataFrame(spark.sql(select).toArrow())

        return run

    def test_the_dialect_of_spark_2_fails_on_a_bad_row_with_lenient_casts(self, run, spark):
        select = scalers.to_sql(
            scalers.fit(pl.DataFrame({"x": [1, 3]}), scalers.Standard(log1p=True)), "spark2"
        )
        spark.conf.set("spark.sql.ansi.enabled", "false")
        try:
            assert run(select, pl.DataFrame({"x": [1, 3]}))["x"].to_list() == pytest.approx([-1, 1])
            with pytest.raises(Exception, match="is not true"):
                run(select, pl.DataFrame({"x": [-3]}))
        finally:
            spark.conf.unset("spark.sql.ansi.enabled")
