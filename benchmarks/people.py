"""What a long `people` file adds to a command."""

import base64
import operator
import os
import resource
import statistics

from tests.support.lab import public_key

PEOPLE = 5000


def write_people(path, count):
    """Each has a key of their own, and two teams."""
    kind, blob = public_key("sample").split()
    prefix = base64.b64decode(blob)[:-32]
    lines = ["name,email,ssh_keys,teams"] if path.suffix == ".csv" else []
    for n in range(count):
        key = f"{kind} {base64.b64encode(prefix + os.urandom(32)).decode()} user{n}@laptop"
        name, email, teams = f"user{n}", f"user{n}@example.org", f"all;team{n % 100}"
        if path.suffix == ".csv":
            lines.append(f"{name},{email},{key},{teams}")
        else:
            lines.append(f"{name}: {{email: {email}, ssh_keys: {key}, teams: {teams}}}")
    path.write_text("\n".join(lines))


def added_cpu_seconds(lab, run, suffix, runs):
    """`run` starts one command and waits for it. CPU time suffers less from a busy machine."""
    times = {1: [], PEOPLE: []}
    for _ in range(runs):
        for count, seconds in times.items():
            write_people(lab.folder / f"people{suffix}", count)
            lab.set_site(people=f"people{suffix}")
            before = _children_cpu_seconds()
            run()
            seconds.append(_children_cpu_seconds() - before)
    # In pairs, since the machine's speed drifts.
    return statistics.median(map(operator.sub, times[PEOPLE], times[1]))


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
