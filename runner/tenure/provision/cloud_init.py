"""Asks a guest whether cloud-init has finished. Until then, it holds the package manager's lock."""

import shlex

_SCRIPT = (
    "command -v cloud-init >/dev/null || exit 0",
    'ask() { "$@" cloud-init status --long 2>/dev/null | grep -E "^(extended_)?status:"; }',
    # It fails for a login that may not read all of cloud-init's settings. After an error in an
    # early stage, only extended_status says that the later stages still run.
    "case $(ask || ask sudo -n) in *running*) exit 1;; *extended_status*) exit 0;; esac",
    # An old version or a login without sudo: these two files mark its start and its end.
    "if test -e /run/cloud-init/status.json; then test -e /run/cloud-init/result.json; fi",
)
HAS_FINISHED = shlex.join(("sh", "-c", "; ".join(_SCRIPT)))
