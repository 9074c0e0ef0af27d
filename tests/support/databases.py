"""SQL engines, each with one table `data`, in a session that is not on UTC."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from tests.support import servers

ZONE = "Europe/Berlin"
MOST_BYTES = 2_000_000
MYSQLD = Path(__file__).parents[2] / ".mysql/bin/mysqld"


class Database:
    """`load(frame, declared)` makes the table; `declared` has the SQL types of some columns.

    `select(sql)` gives the result's names and rows.
    """

    has_nan = True

    def run(self, sql, frame, declared=None):
        """The result as lists by name, in the order of `id`."""
        self.load(frame, declared or {})
        names, rows = self.select(sql)
        rows = sorted(rows, key=lambda row: row[names.index("id")])
        assert len(set(names)) == len(names)
        return {name: [row[at] for row in rows] for at, name in enumerate(names)}


def _quoted(name, quote='"'):
    return quote + name.replace(quote, quote * 2) + quote


def _from_cursor(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


def _from_arrow(table):
    def values(column):
        try:
            return column.to_pylist()
        except UnicodeDecodeError:  # ClickHouse has one type for text and bytes
            return column.cast("binary").to_pylist()

    return table.column_names, list(zip(*map(values, table.columns), strict=True))


def _create_table(frame, types, declared, quote='"'):
    def sql_type(dtype):
        is_zoned = getattr(dtype, "time_zone", None)
        return types["zoned" if is_zoned else dtype.base_type()]

    columns = [
        f"{_quoted(name, quote)} {declared.get(name) or sql_type(dtype)}"
        for name, dtype in frame.schema.items()
    ]
    return f"CREATE TABLE data ({', '.join(columns)})"


def _rows(frame, declared, uuid_as):
    """With UUIDs in the columns that are declared as text or as UUIDs."""
    converts = [dtype == pl.Binary and name in declared for name, dtype in frame.schema.items()]
    return [
        [
            uuid_as(uuid.UUID(bytes=value)) if convert and value else value
            for value, convert in zip(row, converts, strict=True)
        ]
        for row in frame.rows()
    ]


class DuckDB(Database):
    dialect = "duckdb"
    ignoring_case, uuid = "VARCHAR COLLATE NOCASE", "UUID"

    def __init__(self):
        import duckdb

        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.connection.execute(f"SET TimeZone = '{ZONE}'")

    def load(self, frame, declared):
        self.connection.register(
            "frame", frame.rename({name: f"c{at}" for at, name in enumerate(frame.columns)}).to_arrow()
        )
        types = [
            row[1].replace("TIME_NS", "TIME") for row in self.connection.execute("DESCRIBE frame").fetchall()
        ]
        declared = dict(zip(frame.columns, types, strict=True)) | declared
        self.connection.execute("DROP TABLE IF EXISTS data").execute(_create_table(frame, {}, declared))
        self.connection.execute("INSERT INTO data SELECT * FROM frame")

    def select(self, sql):
        return _from_arrow(self.connection.sql(sql).to_arrow_table())


_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64)


class SQLite(Database):
    dialect = "sqlite"
    has_nan = False
    ignoring_case, uuid = "TEXT COLLATE NOCASE", "TEXT"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def load(self, frame, declared):
        def stored(value):
            if isinstance(value, datetime) and value.tzinfo:
                return value.astimezone(ZoneInfo(ZONE)).isoformat()
            return str(value) if isinstance(value, date | time) else value

        types = dict.fromkeys([*_INTEGERS, pl.Boolean], "INTEGER") | {pl.Float32: "REAL", pl.Float64: "REAL"}
        types |= dict.fromkeys([pl.String, pl.Date, pl.Datetime, pl.Time, "zoned"], "TEXT") | {
            pl.Binary: "BLOB"
        }
        self.connection.executescript(f"DROP TABLE IF EXISTS data; {_create_table(frame, types, declared)}")
        rows = [list(map(stored, row)) for row in _rows(frame, declared, str)]
        self.connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", rows)

    def select(self, sql):
        return _from_cursor(self.connection.execute(sql))


_STANDARD_TYPES = {
    **dict.fromkeys(_INTEGERS, "BIGINT"),
    pl.UInt64: "DECIMAL(20, 0)",
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "FLOAT(24)",
    pl.Decimal: "DECIMAL(30, 2)",
    pl.String: "TEXT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Time: "TIME(6)",
}


class Postgres(Database):
    dialect = "postgres"
    ignoring_case, uuid = "TEXT COLLATE ignoring_case", "UUID"

    def __init__(self, connection):
        self.connection = connection
        connection.execute(f"SET TIME ZONE '{ZONE}'")
        connection.execute(
            "CREATE COLLATION ignoring_case "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )

    def load(self, frame, declared):
        types = {
            pl.List: "FLOAT8[]",
            pl.Binary: "BYTEA",
            pl.Duration: "INTERVAL",
            pl.Datetime: "TIMESTAMP",
            "zoned": "TIMESTAMPTZ",
        }
        self.connection.execute(
            f"DROP TABLE IF EXISTS data; {_create_table(frame, _STANDARD_TYPES | types, declared)}"
        )
        with self.connection.cursor().copy("COPY data FROM STDIN") as copy:
            for row in _rows(frame, declared, str):
                copy.write_row(row)
        self.connection.execute("ANALYZE data")

    def select(self, sql):
        with self.connection.transaction():
            self.connection.execute("SET LOCAL standard_conforming_strings = off")
            return _from_cursor(self.connection.execute(sql, binary=True))


@contextmanager
def postgres():
    import psycopg

    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        initdb = [programs / "initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        with servers.process(
            [programs / "postgres", "-D", "data", "-h", "", "-k", folder, "-F"], **options
        ) as server:
            is_ready = [programs / "pg_isready", "-q", "-h", folder]
            servers.wait_until(lambda: not subprocess.run(is_ready).returncode, pause=0.1)
            try:
                with psycopg.connect(
                    host=folder, user="test", dbname="postgres", autocommit=True
                ) as connection:
                    yield Postgres(connection)
            finally:
                server.send_signal(signal.SIGINT)
                server.wait(30)


class MySQL(Database):
    dialect = "mysql"
    has_nan = False
    ignoring_case, uuid = "VARCHAR(99) COLLATE utf8mb4_general_ci", "CHAR(36)"

    def __init__(self, connection):
        self.cursor = connection.cursor()
        self.cursor.execute("CREATE DATABASE test")
        self.cursor.execute("USE test")

    def load(self, frame, declared):
        types = {pl.Binary: "VARBINARY(99)", pl.Datetime: "DATETIME(6)", "zoned": "TIMESTAMP(6) NULL"}
        frame = frame.fill_nan(None).with_columns(
            pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
        )
        self.cursor.execute("SET time_zone = '+00:00'")
        self.cursor.execute("DROP TABLE IF EXISTS data")
        self.cursor.execute(_create_table(frame, _STANDARD_TYPES | types, declared, "`"))
        self.cursor.executemany(
            f"INSERT INTO data VALUES ({', '.join(['%s'] * frame.width)})", _rows(frame, declared, str)
        )
        self.cursor.execute("SET time_zone = SYSTEM")

    def select(self, sql):
        self.cursor.execute(sql)
        return _from_cursor(self.cursor)


@contextmanager
def mysql():
    import pymysql

    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "socket"
        command = [
            MYSQLD,
            "--no-defaults",
            f"--datadir={folder}/data",
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        options = [
            f"--socket={socket}",
            "--skip-networking",
            "--mysqlx=OFF",
            "--skip-log-bin",
            "--performance-schema=OFF",
        ]
        with servers.process(
            [*command, *options, "--innodb-flush-log-at-trx-commit=0"], env=os.environ | {"TZ": ZONE}
        ):
            servers.wait_until(socket.exists, pause=0.1)
            with pymysql.connect(unix_socket=str(socket), user="root", autocommit=True) as connection:
                yield MySQL(connection)


class Spark(Database):
    dialect = "spark"
    ignoring_case, uuid = "STRING COLLATE UTF8_LCASE", None

    def __init__(self, session):
        self.session = session

    def load(self, frame, declared):
        path = Path(tempfile.mkdtemp(dir=".")).resolve() / "data.parquet"
        frame.rename({name: f"c{at}" for at, name in enumerate(frame.columns)}).write_parquet(path)
        table = self.session.read.parquet(str(path))
        columns = [
            (table[at].cast(declared[name]) if name in declared else table[at]).alias(name)
            for at, name in enumerate(frame.columns)
        ]
        table.select(columns).createOrReplaceTempView("data")

    def select(self, sql):
        self.session.conf.set("spark.sql.session.timeZone", ZONE)
        try:
            return _from_arrow(self.session.sql(sql).toArrow())
        finally:
            self.session.conf.set("spark.sql.session.timeZone", "UTC")


class ClickHouse(Database):
    """chDB: ClickHouse's own build of its engine as a library, which opens no port."""

    dialect = "clickhouse"
    ignoring_case, uuid = "LowCardinality(Nullable(String))", "Nullable(UUID)"

    def __init__(self, session):
        self.session = session
        session.query(f"SET session_timezone = '{ZONE}', max_query_size = {MOST_BYTES}")
        session.query("SET max_memory_usage = '2G', max_threads = 2")

    def load(self, frame, declared):
        from scalers.export.sql.dialect import escaped

        path = Path(tempfile.mkdtemp(dir=".")).resolve() / "data.parquet"
        frame.rename({name: f"c{at}" for at, name in enumerate(frame.columns)}).write_parquet(path)
        columns = []
        for at, (name, dtype) in enumerate(frame.schema.items()):
            value = f"file.c{at}"
            if name in declared:
                value = f"UUIDNumToString(toFixedString({value}, 16))" if dtype == pl.Binary else value
                value = f"CAST({value} AS {declared[name]})"
            columns.append(f"{value} AS {escaped(name, '`')}")
        select = f"SELECT {', '.join(columns)} FROM file('{path}') AS file"
        self.session.query(f"CREATE OR REPLACE TABLE data ENGINE = Memory AS {select}")

    def select(self, sql):
        import pyarrow as pa

        return _from_arrow(pa.ipc.open_file(self.session.query(sql, "Arrow").bytes()).read_all())


@contextmanager
def clickhouse():
    from chdb.session import Session

    with tempfile.TemporaryDirectory() as folder, Session(folder) as session:
        yield ClickHouse(session)
