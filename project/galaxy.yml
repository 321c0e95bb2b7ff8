---
namespace: tenure
name: pve
version: 0.2.0
readme: README.md
authors:
  - The tenure project
description: Proxmox VE VMs with an owner, a quota, an end date and an audit trail
license:
  - GPL-3.0-or-later
tags:
  - cloud
  - infrastructure
  - proxmox
dependencies: {}
# Galaxy demands an address. The release workflow puts the repository's own in place of this one.
repository: https://git.example.org/tenure
build_ignore:
  - "*__pycache__"
