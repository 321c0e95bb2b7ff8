"""Root's shell on a node of the stand-in: it carries out the lines that tenure prints."""

import shlex
from itertools import pairwise

from tenure_demo.control.handle import Handle, on_loop
from tenure_demo.standin.access import PRIVILEGES


class Node(Handle):
    """Like the real tools, it rejects an unknown privilege or role and making a thing twice."""

    def __init__(self, cluster):
        super().__init__(cluster._pve, cluster._loop)
        self.cluster = cluster
        self.roles = self._pve.custom_roles
        self.acl = []
        self.users = set()

    def paste(self, text):
        for line in map(str.strip, text.splitlines()):
            if line.startswith(("pveum ", "qm ")):
                words = shlex.split(line)
                options = {a[2:]: b for a, b in pairwise(words) if a.startswith("--")}
                run = self._pveum if words[0] == "pveum" else self._qm
                run(words[1:], options)

    def held(self):
        """Every privilege that the lines so far have granted, with its path."""
        return sorted({(path, p) for path, _, role in self.acl for p in self.roles[role]})

    def take_from_role(self, role, privilege):
        self.roles[role].remove(privilege)
        self.apply()

    @on_loop
    def apply(self):
        self._pve.acl.clear()
        for path, user, role in self.acl:
            if self.roles[role]:
                self._pve.grant(user, path, *self.roles[role])

    def _pveum(self, words, options):
        privileges = set(options["privs"].split(",")) if "privs" in options else set()
        assert privileges <= PRIVILEGES[self._pve.settings.version]
        match words:
            case ["user", "add", user]:
                assert user not in self.users
                self.users.add(user)
            case ["user", "token", "add", user, name, "--privsep", "0"]:
                assert user in self.users
                self.cluster.add_token(f"{user}!{name}", self.cluster.token_secret)
            case ["role", "add", role, "--privs", _]:
                assert role not in self.roles
                self.roles[role] = privileges
            case ["role", "modify", role, "--append", "1", "--privs", _]:
                self.roles[role] |= privileges
            case ["acl", "modify", path, "--users", user, "--roles", role]:
                assert role in self.roles
                self.acl.append((path, user, role))
            case ["pool", "add", pool]:
                assert pool not in self._pve.pools
                self.cluster.add_pool(pool)
            case ["pool", "modify", pool, "--vms", vmids, ("--allow-move" | "--delete"), "1"]:
                for vmid in vmids.split(","):
                    self.cluster.set_pool(int(vmid), None if "delete" in options else pool)
            case _:
                raise AssertionError(f"pveum {words} is not understood")
        self.apply()

    def _qm(self, words, options):
        match words:
            case ["create", vmid, *_]:
                options["scsi0"] = options["scsi0"].replace(":0,import-from", ":3,x").split(",")[0]
                self.cluster.add_vm(int(vmid), options.pop("name"), template=True, **options)
            case ["set", vmid, "--delete", key]:
                self.cluster.set_config(int(vmid), **{key: None})
            case ["set", vmid, *_]:
                self.cluster.set_config(int(vmid), **options)
            case ["disk", "resize", vmid, _, _] | ["template", vmid]:
                self.cluster.guest(int(vmid))
            case _:
                raise AssertionError(f"qm {words} is not understood")
