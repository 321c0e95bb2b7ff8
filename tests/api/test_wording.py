import shlex

import pytest

from tenure.api.wording import ssh_line


@pytest.mark.parametrize("login", ["debian", "Ann Lee", "CORP\\ann"])
def test_a_shell_reads_the_ssh_line_as_one_login(lab, login):
    lab.create("alice", "web1")
    (vm,) = lab.client("alice").show_vm("web1").vms
    line = ssh_line(vm.replace(login=login, ssh_port=2222))
    assert shlex.split(line) == ["ssh", "-p", "2222", f"{login}@{vm.ip}"]
