"""A real process whose input or output is closed, or cannot be written."""

import pytest

from tests.support.lab import TENURE


def in_shell(lab, line, **options):
    return lab.process("-c", f"'{TENURE}' {line}", program="sh", **options)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_is_one_sentence(lab, unbuffered):
    result = in_shell(lab, "catalog >/dev/full", env={"PYTHONUNBUFFERED": unbuffered})
    assert (result.status, len(result.stderr.splitlines())) == (1, 1)
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize(
    ("line", "status"), [("list --all >&-", 0), ("delete web1 <&-", 2), ("show web2 2>&-", 3)]
)
def test_a_closed_stream_counts_as_an_empty_one(lab, line, status):
    lab.create("alice", "web1")
    result = in_shell(lab, line)
    assert (result.status, result.stdout, "Traceback" in result.stderr) == (status, "", False)
    assert lab.guest("web1").status == "running"
