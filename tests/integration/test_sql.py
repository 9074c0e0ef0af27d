import pytest

from tests.export.agreement import SqlAgreement
from tests.support import databases


class TestPostgres(SqlAgreement):
    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.postgres() as database:
            yield database


class TestMySQL(SqlAgreement):
    refuses = frozenset({"duration"})

    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.mysql() as database:
            yield database


class TestClickHouse(SqlAgreement):
    refuses = frozenset({"time", "duration"})

    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.clickhouse() as database:
            yield database


class TestSpark(SqlAgreement):
    refuses = frozenset({"time", "duration"})

    @pytest.fixture
    def database(self, spark):
        return databases.Spark(spark)
