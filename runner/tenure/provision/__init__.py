"""Reaching VMs over SSH: their addresses and host keys, and the site's steps."""
