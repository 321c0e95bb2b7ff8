"""The only code that talks to the Proxmox VE API."""
