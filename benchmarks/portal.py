"""Loads a real `tenure serve` with visitors."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import requests

from tests.portal.serving import Served

PEOPLE = [f"student{n}" for n in range(50)]
PAUSE_SECONDS = 2
CROWD_SECONDS = 60


@contextmanager
def running_portal(lab):
    with lab.spawn("serve", "--listen", "127.0.0.1:0", "--json", stderr=None) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            yield Served(lab, None, None, url), process.pid
        finally:
            process.terminate()


def load(visitor, path, expected):
    """Return the seconds that it took, or None if it was not the page that was asked for."""
    started = time.perf_counter()
    try:
        page = visitor.get(path, allow_redirects=False)
    except requests.RequestException:
        return None
    is_right = (
        page.status_code == 200 and expected in page.text and "not answering" not in page.text
    )
    return time.perf_counter() - started if is_right else None


def one_visitor(served):
    visitor = served.visitor("alice")
    seconds = [load(visitor, "/", "alice-9") for _ in range(101)][1:]
    assert None not in seconds
    return seconds


def crowd(served):
    """Each person goes round their list, their VM's page and the form for a new one."""
    visitors = {user: served.visitor(user) for user in PEOPLE}
    started = time.monotonic()

    def visit(number, user):
        pages = [("/", f"{user}-vm"), (f"/vms/{user}-vm", "Open console"), ("/new", "Create VM")]
        turns = islice(cycle(pages), number, number + CROWD_SECONDS // PAUSE_SECONDS)
        seconds = []
        for turn, page in enumerate(turns):
            due = started + PAUSE_SECONDS * (turn + number / len(PEOPLE))
            time.sleep(max(0, due - time.monotonic()))
            seconds.append(load(visitors[user], *page))
        return seconds

    with ThreadPoolExecutor(len(PEOPLE)) as pool:
        return [one for some in pool.map(visit, range(len(PEOPLE)), PEOPLE) for one in some]


def in_ms(seconds):
    median, most = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    return f"{median * 1000:.0f} ms, 95th percentile {most * 1000:.0f} ms"


def peak_mib(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024
