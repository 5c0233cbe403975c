import pytest

from tests.unit.model.site import Site


@pytest.fixture
def bare(tmp_path):
    """A model of a head and three workers, with nothing on them."""
    return Site(tmp_path)


@pytest.fixture
def running(bare):
    return bare.deployed()
