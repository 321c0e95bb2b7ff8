"""`make bench`: tenure beside community.proxmox, on one stand-in cluster."""
