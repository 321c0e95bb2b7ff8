---
# A blank VM that boots an installer, and a container. `apply` prints the VM's console address.
name: installs
vms:
  - {name: rocky1, image: rocky-iso, cores: 2, memory: 4G, disk: 30G}
  - {name: tiny1, image: alpine, memory: 512M, tags: [scratch]}
