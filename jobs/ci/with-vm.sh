#!/bin/sh
# Runs a command with a new VM, and deletes the VM afterwards. See docs/admin/ci.md.
#
#   with-vm.sh sh -c 'tenure ssh "$VM" make test'
set -eu
status=0

# With --unique, two pipelines never share a VM. The lease ends one whose pipeline was killed.
# shellcheck disable=SC2086
made=$(tenure create ci --unique --lease 2h --json ${CREATE_OPTIONS---wait}) || status=$?
VM=$(printf %s "$made" | python3 -c '
import json, sys
print(*(vm["name"] for vm in json.load(sys.stdin).get("vms", [])))')
export VM

# A create that failed may have left a VM or not, and the command may have deleted it.
trap '[ -z "$VM" ] || tenure delete "$VM" --now --if-exists --yes' EXIT
trap 'exit 130' INT TERM
if [ "$status" != 0 ]; then
    printf '%s\n' "$made" >&2
    exit "$status"
fi
"$@"
