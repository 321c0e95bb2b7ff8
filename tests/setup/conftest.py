import pytest

from tenure_demo.cluster import running_cluster
from tests.setup.node import Node
from tests.support import schema
from tests.support.lab import Lab, public_key


class Newcomer:
    """Someone with an SSH key and no site file, and a cluster that has never heard of tenure."""

    def __init__(self, cluster, home):
        self.cluster, self.node, self.lab = cluster, Node(cluster), Lab(cluster, home)
        self.secret_file = home / "token"
        self.config = self.lab.config = home / "site" / "tenure.yml"
        self.cli = self.lab.cli
        (home / ".ssh").mkdir()
        (home / ".ssh" / "id_ed25519.pub").write_text(public_key("newcomer"))

    def init(self, *more, token=True):
        where = ("--url", self.cluster.url, "--fingerprint", self.cluster.fingerprint)
        secret = ("--token-secret-file", self.secret_file) if token else ()
        return self.cli("init", *where, *secret, "--engine", "none", *more)

    def make_token(self):
        first = self.init(token=False)
        assert first.status == 2
        self.node.paste(first.stdout)

    def set_up(self, *more):
        self.make_token()
        second = self.init(*more)
        assert second.status == 0, second.stderr
        self.node.paste(second.stdout)
        return second


@pytest.fixture
def version():
    return 9


@pytest.fixture
def newcomer(version, tmp_path):
    with running_cluster(granted=False, version=version) as cluster:
        cluster._pve.pools.clear()
        cluster._pve.apitokens.clear()
        yield Newcomer(cluster, tmp_path)
        if schema.available():
            assert schema.violations(cluster.requests) == []


def problems(result):
    """What `doctor --json` did not find in order, but for the lab's lack of an engine."""
    return [c for c in result.json["checks"] if c["status"] != "ok" and c["check"] != "engine"]
