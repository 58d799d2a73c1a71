import pytest


@pytest.fixture(scope="module", autouse=True)
def _optimised(optimised_edits):
    """For every test in this folder."""
