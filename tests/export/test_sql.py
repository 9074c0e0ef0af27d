import pytest

from scalers.export.sql import DIALECTS, TESTED
from tests.export.agreement import SqlAgreement
from tests.support import databases

NOT_RUN = [name for name, dialect in DIALECTS.items() if dialect not in TESTED]


class TestDuckDB(SqlAgreement):
    @pytest.fixture
    def database(self):
        return databases.DuckDB()


class TestSQLite(SqlAgreement):
    refuses = frozenset({"decimal", "time", "duration"})

    @pytest.fixture
    def database(self):
        return databases.SQLite()
