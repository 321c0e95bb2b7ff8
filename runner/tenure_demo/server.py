"""The stand-in cluster as a process of its own: `python -m tenure_demo.server`.

It prints one JSON line that says how to connect. It answers each line on its input with another,
which counts the requests since the last. It ends on SIGTERM or when its input closes.
"""

import argparse
import contextlib
import dataclasses
import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path

from tenure_demo.cluster import running_cluster
from tenure_demo.records import Request
from tenure_demo.screen import echoing_screen

_VARIABLE_SEGMENTS = {
    r"^/nodes/[^/]+": "/nodes/{node}",
    r"/UPID:[^/]+": "/{upid}",
    r"/\d+(?=/|$)": "/{vmid}",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tenure_demo.server", description=__doc__)
    parser.add_argument("--folder", type=Path, help="where to write the CA and the token")
    parser.add_argument("--latency", type=float, default=0, help="seconds added to each request")
    parser.add_argument("--clone-seconds", type=float, default=0, help="how long a clone takes")
    parser.add_argument("--listing-lag", type=float, default=0, help="seconds between statistics")
    parser.add_argument("--version", type=int, choices=(8, 9), default=9, help="of Proxmox VE")
    parser.add_argument("--fillers", type=int, default=0, help="how many other guests to add")
    parser.add_argument("--audit-all", type=int, default=0, help="1 grants Sys.Audit on /")
    parser.add_argument("--screen", type=int, default=0, help="1 gives consoles a screen")
    parser.add_argument("--detached", action="store_true", help="ignore the input; end on SIGTERM")
    options = vars(parser.parse_args())
    detached, audit_all = options.pop("detached"), options.pop("audit_all")
    screen = echoing_screen() if options.pop("screen") else contextlib.nullcontext()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        screen as port,
        running_cluster(**options) as cluster,
    ):
        if port:
            cluster.serve_vnc_from("127.0.0.1", port, "any")
        if audit_all:
            cluster.grant("/", "Sys.Audit")
        print(json.dumps(dataclasses.asdict(cluster.connection), default=str), flush=True)
        while detached:
            signal.pause()
        counted = 0
        for _line in sys.stdin:
            new = cluster.requests[counted:]
            counted += len(new)
            print(json.dumps(Counter(map(_endpoint, new))), flush=True)


def _endpoint(request: Request) -> str:
    path = request.path
    for pattern, name in _VARIABLE_SEGMENTS.items():
        path = re.sub(pattern, name, path)
    return f"{request.method} {path}"


if __name__ == "__main__":
    main()
