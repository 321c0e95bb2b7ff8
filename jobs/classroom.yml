---
# For an admin: one VM for each member of the team `students`, with that member's keys and quota.
name: classroom
vms:
  - {name: "lab-{user}", for_each: "@students", image: debian-13, size: small, lease: 12w}
