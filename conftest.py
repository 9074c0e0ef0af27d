"""For the tests, and for the examples in the source's docstrings too."""

import pytest


@pytest.fixture(autouse=True)
def _work_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
