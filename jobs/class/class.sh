#!/bin/sh
# Runs a class, for a manager of the team net101. See docs/admin/class.md.
# To switch it off at night, add to that manager's crontab: 0 22 * * * /path/to/class.sh night
set -eu
batch=$(dirname "$0")/class.yml

case ${1-} in
setup)
    # The passwords are printed this once, and stored nowhere.
    tenure apply "$batch" --yes
    # A VM that has its baseline keeps it.
    tenure snapshot create --batch net101 --name baseline --yes
    ;;
reset) tenure snapshot rollback --batch net101 ${2:+--owner "$2"} --name baseline --yes ;;
night) tenure stop --batch net101 --yes --quiet ;;
end) tenure destroy "$batch" ;;
*)
    echo "usage: $0 setup | reset [STUDENT] | night | end" >&2
    exit 2
    ;;
esac
