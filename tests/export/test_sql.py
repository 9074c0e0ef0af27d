import pytest

from tests.export.agreement import SqlAgreement, assert_widest_table_runs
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

    def test_the_widest_table_runs(self, check):
        assert_widest_table_runs(check, 2000)
