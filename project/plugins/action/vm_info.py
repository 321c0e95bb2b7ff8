"""The action `tenure.pve.vm_info`. Its documentation is in modules/vm_info.py."""

from ..plugin_utils.action import TenureAction


class ActionModule(TenureAction):
    name = "vm_info"
