import pytest

from tests.export.agreement import SqlAgreement
from tests.support import databases


class TestDuckDB(SqlAgreement):
    @pytest.fixture
    def database(self):
        return databases.DuckDB()


class TestSQLite(SqlAgreement):
    refuses = frozenset({"decimal", "time", "duration"})

    @pytest.fixture
    def database(self):
        return databases.SQLite()
