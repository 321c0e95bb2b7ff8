---
namespace: tenure
name: pve
version: 0.1.0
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
