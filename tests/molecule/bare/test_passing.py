import pytest

from tests.molecule.clusters import INVENTORIES, Cluster
from tests.molecule.harness import lab, root

WORKERS = tuple(f"worker{number}" for number in range(1, 6))
SIX = Cluster("six", INVENTORIES / "head_only", ("head", *WORKERS))
NO_RANDOM_PORTS = (
    "nft add table inet mine; nft add chain inet mine out '{type filter hook output priority 0;}'; "
    "nft add rule inet mine out ip daddr 10.77.0.10 tcp dport 32768-60999 "
    "tcp flags == syn reject with tcp reset"
)


@pytest.mark.drill
@pytest.mark.cluster(SIX, deployed=False)
def test_hosts_pass_the_wheels_on_and_one_that_cannot_fetch_gets_them_from_the_controller(site):
    site.list_workers(*WORKERS)
    root("worker5", NO_RANDOM_PORTS)
    assert "worker5 gets its packages from the controller" in site.play().output
    wheels = int(root("head", "du -bs /opt/ray/wheels").split()[0])
    print(sent := int(lab("sent")), "bytes sent, for wheels of", wheels)
    assert 2 * wheels < sent < 2.5 * wheels
    assert root("head", "ls /opt/ray/offer; pgrep -f 'http[.]server'", expect=None) == ""
