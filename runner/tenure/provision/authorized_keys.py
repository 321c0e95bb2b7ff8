"""Adds keys to a login's `authorized_keys`, and takes others out, over SSH."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from tenure.errors import FailedError
from tenure.ledger.entries import AuditOrigin
from tenure.lifecycle.execution.step_runner import StepRunner
from tenure.lifecycle.steps import EditAuthorizedKeys
from tenure.provision.login import log_in, run_command

# A key is known by its base64 word, whatever options and comment stand around it. Any other line
# is copied as it is. The file is replaced in one move, and the shell reads the whole function
# before it runs any of it, so a broken connection cannot leave half a file.
_SCRIPT = r"""
edit() {
    set -eu
    umask 077
    mkdir -p "$HOME/.ssh"
    file=$(readlink -f "$HOME/.ssh/authorized_keys")
    [ -e "$file" ] || : > "$file"
    draft=$(mktemp "$file.XXXXXX")
    trap 'rm -f "$draft"' EXIT
    printf '%s\n' "$@" | LC_ALL=C awk '
        NR == FNR {
            if ($1 == "add") { order[++count] = $2; missing[$2] = substr($0, length($1 $2) + 3) }
            if ($1 == "remove") unwanted[$2] = 1
            next
        }
        $1 !~ /^#/ {
            line = $0
            sub(/\r$/, "", line)
            words = split(line, word)
            for (i = 1; i <= words; i++) if (word[i] in unwanted) next
            for (i = 1; i <= words; i++) delete missing[word[i]]
        }
        { print }
        END { for (i = 1; i <= count; i++) if (order[i] in missing) print missing[order[i]] }
    ' - "$file" > "$draft"
    sync "$draft" 2> /dev/null || true
    mv -f "$draft" "$file"
}
"""


def script(add: Iterable[str], remove: Iterable[str]) -> str:
    """For a POSIX shell's standard input."""
    wanted = {_base64_word(key): key for key in add}
    edits = [f"add {word} {key}" for word, key in wanted.items()]
    edits += [f"remove {word}" for word in map(_base64_word, remove) if word not in wanted]
    return f"{_SCRIPT}{{ edit {shlex.join(edits)}; }}\n"


def edit_in_guest(runner: StepRunner, origin: AuditOrigin, step: EditAuthorizedKeys) -> None:
    context = runner.context
    with TemporaryDirectory(prefix="tenure-", ignore_cleanup_errors=True) as folder:
        try:
            login = log_in(context, origin, runner.vm, Path(folder), step.seconds, runner.job)
        finally:
            # The login may have changed the host keys, which the job's next save must not undo.
            with runner.fenced() as db:
                row = db.vms.get(runner.vm.id)
            runner.vm = runner.vm.replace(
                host_keys=row.host_keys, key_epoch=row.key_epoch, revision=row.revision
            )
        runner.say(step.verb)
        status, said = run_command(login, "sh -s", script(step.add, step.remove))
    if status:
        raise FailedError(
            "keys_not_written",
            f"The keys of {login.user} in {runner.vm.name} could not be written: "
            f"{said or f'exit status {status}'}.",
            "Check that its disk has room and that ~/.ssh is writable, then run the command again.",
        )


def _base64_word(key: str) -> str:
    words = key.split()
    return next((word for word in words if word.startswith("AAAA")), max(words, key=len))
