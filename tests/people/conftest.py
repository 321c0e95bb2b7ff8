import os
from unittest import mock

import pytest

from tests.support.lab import public_key

HEADER = "name,email,ssh_keys,teams"


def row(name, teams=""):
    return f"{name},{name}@example.org,{public_key(name)},{teams}"


def set_people(lab, *rows, **site):
    (lab.folder / "people.csv").write_text("\n".join((HEADER, *rows)) + "\n")
    lab.set_site(people="people.csv", **site)


def refusal(report):
    assert report.status == "refused", report
    return report.error["code"]


@pytest.fixture
def send(lab):
    def send(user, line, *flags, stdin=""):
        with mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=line):
            return lab.cli("gate", user, "--config", lab.config, *flags, stdin=stdin)

    return send
