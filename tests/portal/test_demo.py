"""`tenure demo --portal`, as a real process."""

import json
from pathlib import Path

from tests.portal.serving import Visitor, words
from tests.portal.test_console import socket_of
from tests.support.lab import TENURE


def test_both_links_work_and_nothing_is_left(lab):
    # With no engine on the PATH, it builds no image.
    with lab.spawn("demo", "--portal", "--json", env={"PATH": str(TENURE.parent)}) as process:
        try:
            demo = json.loads(process.stdout.readline())
            alice, admin = Visitor(demo["url"]), Visitor(demo["url"])
            assert "web1 running" in words(alice.sign_in(demo["links"]["user"]))
            admin.sign_in(demo["links"]["admin"])
            assert "ci-runner" in words(admin.get("/everyone"))
            with socket_of(alice, demo["url"]) as socket:
                assert socket.recv(60).startswith(b"RFB")
        finally:
            process.terminate()
        assert process.wait(60) == 0
    assert not Path(demo["config"]).parent.exists()
