"""The action `tenure.pve.vm`. Its documentation is in modules/vm.py."""

from ..plugin_utils.action import ChangeVms


class ActionModule(ChangeVms):
    pass
