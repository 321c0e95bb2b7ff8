"""The action `tenure.pve.vm`. Its documentation is in modules/vm.py."""

from ..plugin_utils.action import TenureAction


class ActionModule(TenureAction):
    name = "vm"
