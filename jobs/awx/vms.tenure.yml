---
# AWX's inventory source. The site file and the secrets come from its credential.
plugin: tenure.pve.inventory
# Guests only, so that a play on `all` reaches no hypervisor and no template.
exclude_nodes: true
filters:
  - not proxmox_template
