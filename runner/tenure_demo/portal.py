"""The site of `tenure demo --portal`: a stand-in cluster with a few people and VMs."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tenure.api import Client, Consent, InProcess, OpenSite
from tenure.errors import FailedError
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile, load_site
from tenure_demo.process import cluster_process
from tenure_demo.tour import site_text

_MORE_OF_THE_SITE = "trash: 24h\ntransfers: accept\n"
_STEPS: tuple[tuple[str, str, list[dict[str, Any]], dict[str, Any]], ...] = (
    ("alice", "create", [{"name": "web1"}, {"name": "thesis", "lease": "2d"}], {}),
    ("alice", "create", [{"name": "scratch"}], {}),
    ("alice", "snapshot", [{"name": "web1"}], {"snapshot": "before-upgrade"}),
    ("alice", "delete", [{"name": "scratch"}], {}),
    ("bob", "create", [{"name": "ci-runner", "size": "large"}, {"name": "wiki"}], {}),
    ("bob", "transfer", [{"name": "wiki"}], {"to": "alice"}),
)


@contextmanager
def demo_site(engine: str) -> Iterator[SiteFile]:
    with (
        tempfile.TemporaryDirectory(prefix="tenure-demo-") as folder,
        cluster_process(Path(folder), latency=0.005, clone_seconds=0.5, screen=1) as cluster,
    ):
        config = Path(folder) / "tenure.yml"
        config.write_text(site_text(cluster.connection, engine) + _MORE_OF_THE_SITE)
        file = load_site(config, {})
        with closing(OpenSite(file)) as site:
            for user, operation, vms, options in _STEPS:
                # In this process, so that the portal is up in seconds. Its own jobs use the image.
                client = Client(site, Caller(user, "gate"), InProcess())
                result = client.run(JobRequest.of(operation, vms, **options), Consent(yes=True))
                if result.error:
                    raise FailedError("demo_failed", result.error.message, result.error.hint)
        yield file


def link_for(file: SiteFile, user: str) -> str | None:
    with closing(OpenSite(file)) as site:
        return Client(site, Caller(user), InProcess()).make_login_link().url
