import pytest

from tests.molecule.harness import Site


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    """The module's INVENTORY, which its tests edit in turn, as one cluster's life goes on."""
    return Site(request.module.INVENTORY, tmp_path_factory.mktemp("site") / "inventory")
