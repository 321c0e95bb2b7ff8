"""Run by `doctor` inside the image: reads from the ledger and the cluster as a job would.

It prints one JSON object, with null or an error's message for each of the two.
"""

import json
from collections.abc import Callable

from tenure.clock import Clock
from tenure.errors import TenureError
from tenure.ledger.connect import open_ledger
from tenure.model.sitefile import load_site
from tenure.proxmox import discovery
from tenure.proxmox.client import Proxmox


def _problem(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except TenureError as error:
        return error.message
    return None


def main() -> None:
    ledger = _problem(lambda: open_ledger(load_site(), create=False, borrowed=True).close())
    cluster = _problem(lambda: discovery.version(Proxmox.of_site(load_site(), Clock())))
    print(json.dumps({"ledger": ledger, "cluster": cluster}))


if __name__ == "__main__":
    main()
