"""Runs a real `ansible-inventory` on a lab, and reads what it prints."""

import json
import os
import subprocess
from dataclasses import dataclass

import yaml

from tests.support.lab import TENURE, Result

LDAP = {"service": "ldap", "instance": "dev"}


def block(meta):
    return f"```ansible\n{meta if isinstance(meta, str) else json.dumps(meta)}\n```"


def login(cluster):
    """The options that need no site, as community.proxmox spells them."""
    user, _, token = cluster.token_id.partition("!")
    return {
        "url": cluster.url,
        "user": user,
        "token_id": token,
        "token_secret": cluster.token_secret,
    }


class Listed(Result):
    @property
    def data(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout, object_hook=lambda x: x.get("__ansible_unsafe", x))

    @property
    def hosts(self):
        return self.data["_meta"]["hostvars"]

    @property
    def members(self):
        return self._of_groups("hosts")

    @property
    def children(self):
        return self._of_groups("children")

    @property
    def groups(self):
        """Empty ones too, which are printed only as somebody's children."""
        return {"all"}.union(*self.children.values())

    @property
    def warnings(self):
        return [" ".join(text.split()) for text in self.stderr.split("[WARNING]: ")[1:]]

    def _of_groups(self, key):
        return {name: set(group[key]) for name, group in self.data.items() if key in group}


@dataclass
class Ansible:
    lab: object
    engine: object = None
    image: str | None = None

    def with_site(self, **options):
        return self.list({"config": "tenure.yml", **options})

    def without_site(self, **options):
        return self.list(login(self.lab.cluster) | {"ca_file": "ca.pem", **options})

    def list(self, options, *, env=None, name="cluster.tenure.yml"):
        path = self.lab.folder / name
        path.write_text(yaml.safe_dump({"plugin": "tenure.pve.inventory", **options}))
        return Listed(*self.run("ansible-inventory", "--list", "--inventory", path, env=env))

    def run(self, program, *arguments, env=None):
        folder = self.lab.folder
        env = {"HOME": str(folder), "LC_ALL": "C.UTF-8", **(env or {})}
        command = [TENURE.with_name(program)]
        if self.engine:
            command = [self.engine.executable, "run", "--rm", *self.engine.run_options()]
            command += ["--network=host", f"--volume={folder}:{folder}:z"]
            command += [
                *(f"--env={key}={value}" for key, value in env.items()),
                self.image,
                program,
            ]
        done = subprocess.run(
            [*command, *arguments],
            env=os.environ if self.engine else {"PATH": os.defpath, **env},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return done.returncode, done.stdout, done.stderr
