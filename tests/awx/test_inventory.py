import json
import sys
from pathlib import Path

from tests.support.account import ROOT


def test_the_inventory_holds_guests_only(lab, awx):
    lab.create("alice", "web1")
    (source,) = awx.export["inventory_sources"]
    credential = awx.inject("scheduler", lab.folder / "sync", lab.folder / "sync")
    program = Path(sys.executable).with_name("ansible-inventory")

    result = lab.process(
        "--list", f"-i{ROOT / source['source_path']}", program=program, env=credential
    )

    assert result.status == 0, result.stderr
    groups = json.loads(result.stdout).values()
    assert {host for group in groups for host in group.get("hosts", ())} == {"web1"}
