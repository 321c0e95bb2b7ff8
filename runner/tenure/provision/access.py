"""What a caller's own ssh needs in order to reach a VM."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tenure.errors import TenureError
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.queries import find_vm
from tenure.lifecycle.report import Report
from tenure.model.request import VmRequest
from tenure.provision.afterwards import with_vms
from tenure.provision.hostkeys import pin_on_first_contact
from tenure.provision.waiting import MOST_AT_ONCE, await_ssh


def await_vms(context: Context, report: Report, seconds: int | None) -> Report:
    """Wait until SSH answers on the report's VMs. One that stays silent fails, and is kept."""

    def wait(entry: dict[str, Any]) -> dict[str, Any]:
        if entry["error"]:
            return entry
        try:
            vm = find_vm(context, VmRequest(name=entry["name"], vmid=entry["vmid"]))
            endpoint = await_ssh(context, vm, seconds, partial(pin_on_first_contact, context))
        except TenureError as error:
            context.on_progress(Progress(entry["name"], error.message, "failed"))
            return entry | {"error": error.as_json() | {"hint": f"The VM stays. {error.hint}"}}
        context.on_progress(Progress(vm.name, "SSH answers", "done"))
        return entry | {"ip": endpoint.address}

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        return with_vms(report, list(pool.map(wait, report.vms)))
