"""Proxmox VE VMs with an owner, a quota, an end date and an audit trail."""

__version__ = "0.2.0"
