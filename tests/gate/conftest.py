import os
from unittest import mock

import pytest


@pytest.fixture
def send(lab):
    def send(user, line, stdin="", **environment):
        sshd = {"SSH_ORIGINAL_COMMAND": line, "SSH_CONNECTION": "127.0.0.1 1 127.0.0.1 22"}
        with mock.patch.dict(os.environ, sshd | environment):
            return lab.cli("gate", user, "--config", lab.config, stdin=stdin)

    return send
