import os

from tests.support.lab import ME, TENURE

COMPLETE = """
source <(tenure --show-completion bash)
COMP_WORDS=(tenure "$@") COMP_CWORD=$#
_tenure_completion tenure
printf '%s\\n' "${COMPREPLY[@]}"
"""


def test_bash_completes_commands_and_ones_own_vm_names(lab):
    for owner, name in ((ME, "web1"), (ME, "web2"), (ME, "db1"), ("bob", "web3")):
        lab.create(owner, name)
    lab.set_site(admins=["admin"])

    def complete(*words):
        path = {"PATH": f"{TENURE.parent}{os.pathsep}{os.environ['PATH']}"}
        return lab.process("-c", COMPLETE, "bash", *words, program="bash", env=path).stdout.split()

    assert complete("stop", "we") == ["web1", "web2"]
    assert complete("doc") == ["doctor"]
