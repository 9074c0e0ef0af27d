"""For the tests, and for the examples in the source's docstrings too."""

import pytest


@pytest.fixture(autouse=True)
def _work_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _run_examples_as_a_script(doctest_namespace):
    """Else a class that an example defines would pass for a built-in method in later tests."""
    doctest_namespace["__name__"] = "__main__"
