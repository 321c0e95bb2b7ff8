---
# AWX's inventory source. The site file and the secrets come from its credential.
plugin: tenure.pve.inventory
