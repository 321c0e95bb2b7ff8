"""One read-only planner for each operation. Its record in `model/operations.py` names it."""

from collections.abc import Callable, Iterable
from importlib import import_module

from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.model.operations import Operation

Planner = Callable[[Planning], Iterable[VmPlan]]


def planner_of(operation: Operation) -> Planner:
    assert operation.planner, f"{operation.name} has no planner"
    module, _, function = operation.planner.partition(".")
    planner: Planner = getattr(import_module(f"{__name__}.{module}"), function)
    return planner
