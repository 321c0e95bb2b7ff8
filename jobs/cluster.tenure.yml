# An inventory of the whole cluster: ansible-inventory -i cluster.tenure.yml --graph
# The site file is $TENURE_CONFIG, which an AWX credential sets. `config:` would name one here.
plugin: tenure.pve.inventory

# Nodes and templates are nothing that a play on `all` should reach.
exclude_nodes: true
filters:
  - not proxmox_template

keyed_groups:
  - key: proxmox_tags_parsed | default([])
    prefix: tag
