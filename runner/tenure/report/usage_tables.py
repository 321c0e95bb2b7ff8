"""The tables of a month's usage and of idle VMs, for people and for a spreadsheet."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from tenure.api.idle import CPU_PERCENT, NETWORK_KIB_PER_SECOND, IdleVm, IdleVms
from tenure.api.showback import Month
from tenure.report.tables import Table, amount, period

Spreadsheet = tuple[Sequence[str], list[list[Any]]]

_HOUR_HEADERS = ("Core hours", "Memory GiB hours", "Disk GiB hours")


def month_headers(month: Month) -> tuple[str, ...]:
    cost = f"Cost in {month.currency}" if month.currency else "Cost"
    return (*_HOUR_HEADERS, cost) if "cost" in month.total else _HOUR_HEADERS


def month_tables(month: Month) -> dict[str, Table]:
    def rows(accounts: Mapping[str, Mapping[str, Decimal]]) -> list[Sequence[object]]:
        return [(name, *figures.values()) for name, figures in accounts.items()]

    return {
        "owners": Table(
            f"Allocated in {month.month}, by owner",
            ("Owner", *month_headers(month)),
            rows(month.owners),
            "Nothing.",
            footer=("(all)", *month.total.values()) if len(month.owners) > 1 else (),
        ),
        "teams": Table(
            f"Allocated in {month.month}, by team",
            ("Team", *month_headers(month)),
            rows(month.teams),
            "Nothing.",
            remark="A team's VMs count for their owners too.",
            is_optional=True,
        ),
    }


def month_spreadsheet(month: Month, only: str | None) -> Spreadsheet:
    kinds = {"owners": ["user"], "teams": ["team"], None: ["user", "team"]}[only]
    currency = {"currency": month.currency} if "cost" in month.total else {}
    rows = [row for row in month.rows() if row["kind"] in kinds]
    headers = ("month", "kind", "name", *month.total, *currency)
    return headers, [[month.month, *row.values(), *currency.values()] for row in rows]


def idle_table(idle: IdleVms) -> Table:
    return Table(
        "Idle VMs",
        ("Name", "VMID", "Owner", "Team", "Cores", "Memory", "Peak CPU", "Peak net", "Since"),
        [
            (
                *(vm.name, vm.vmid, vm.owner, vm.team),
                *(vm.cores, amount("memory_mib", vm.memory_mib)),
                *(f"{vm.peak_cpu_percent:g}%", f"{vm.peak_network_kib_per_second:g}K/s"),
                vm.since.date(),
            )
            for vm in idle.vms
        ],
        "No VM is idle.",
        remark=f"Idle: running, and under {CPU_PERCENT}% CPU and {NETWORK_KIB_PER_SECOND} KiB/s "
        f"of network for the last {period(idle.within)}.",
    )


def idle_spreadsheet(idle: IdleVms) -> Spreadsheet:
    return list(IdleVm.model_fields), [list(vm.as_json().values()) for vm in idle.vms]
