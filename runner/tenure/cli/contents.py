"""What the help shows: the commands by task, and the flags that a command does not use."""

GROUPS = {
    "Everyday commands": (
        *("create", "list", "show", "ssh", "start", "stop", "reboot", "configure", "renew"),
        *("delete", "undelete", "catalog", "quota"),
    ),
    "Copy and repair VMs": ("snapshot", "clone", "rename", "rebuild", "console"),
    "Access and ownership": (
        *("ssh-config", "share", "unshare", "sync-keys", "transfer", "login-link", "logout"),
    ),
    "Many VMs from one file": ("plan", "apply", "destroy", "schema"),
    "Ansible": ("provision", "play", "inventory", "collection"),
    "Reports and history": ("report", "jobs", "audit", "hosts"),
    "For admins: run a site": ("reap", "reconcile", "adopt", "release", "metrics", "ledger"),
    "For admins: set up a site": ("demo", "init", "doctor", "ee", "gate", "serve", "awx"),
}
"""In the order of `tenure --help`. A command that is in no group is listed last."""

_WITHOUT_CALLER = ("schema", "collection path", "demo", "ee build", "awx export", "serve", "gate")

UNUSED_BY = {
    "--yes": (
        *("create", "start", "stop", "reboot", "undelete", "renew", "clone", "rename", "transfer"),
        *("snapshot create", "snapshot delete", "share", "unshare", "provision", "play", "adopt"),
        *("release", "reap", "reconcile", "login-link", "logout", "audit prune"),
        *("ledger backup", "ledger copy", "ledger upgrade"),
    ),
    "--quiet": (
        *("show", "catalog", "quota", "ssh", "ssh-config", "plan", "schema", "collection path"),
        *("metrics", "hosts", "login-link", "audit list", "audit export", "audit head"),
    ),
    "--verbose": (
        *_WITHOUT_CALLER,
        *("init", "catalog", "quota", "jobs", "login-link", "logout"),
        *("audit export", "audit verify", "audit head", "audit prune"),
        *("ledger backup", "ledger copy", "ledger upgrade", "ledger init"),
    ),
    "--as": _WITHOUT_CALLER,
    "--config": ("schema", "collection path", "demo"),
    "--json": ("schema", "awx export"),
}
"""They still parse, so that a script can give the same flags to every command."""
