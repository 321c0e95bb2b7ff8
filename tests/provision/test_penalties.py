"""A long wait, against the rule by which OpenSSH bans a client. No real server takes part."""

from unittest import mock

import pytest

from tenure.errors import FailedError
from tenure.provision import hostkeys, login, waiting
from tests.support.lab import public_key

pytestmark = pytest.mark.usefixtures("steps")


@pytest.mark.parametrize(
    ("answer", "penalty"),
    [((1, ""), 0), ((255, "Connection closed"), 5), ((255, "Permission denied"), 5)],
)
def test_the_debt_stays_below_the_ban(lab, answer, penalty):
    vm, context, debts = lab.create("alice", "web1"), lab.context("alice"), []
    ends = lab.clock.monotonic()

    def costing(seconds, result):
        def connect(*_):
            nonlocal ends
            ends = max(ends, lab.clock.monotonic()) + seconds
            debts.append(ends - lab.clock.monotonic())
            return result

        return connect

    with (
        mock.patch.object(waiting, "_greet", costing(1, None)),
        mock.patch.object(hostkeys, "_scan", costing(3, public_key("host"))),
        mock.patch.object(login, "run_command", costing(penalty, answer)),
        pytest.raises(FailedError, match=r"after 60 s|provisioning key"),
    ):
        login.log_in(context, context.origin, vm, lab.folder, 60)

    assert len(debts) >= 9
    assert max(debts) < 15
