"""The pages of the manual that take too long for the main suite."""

import pytest

from tests.support.pages import SLOW_PAGES, check_page


@pytest.mark.parametrize("page", SLOW_PAGES, ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows(page, monkeypatch):
    check_page(page, monkeypatch)
