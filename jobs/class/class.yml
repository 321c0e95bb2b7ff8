---
# Two VMs for each member of net101. Their lease is the site's for that team.
name: net101
defaults: {image: debian-13, size: small, generate_password: true}
vms:
  - {name: "{user}-client", for_each: "@net101"}
  - {name: "{user}-server", for_each: "@net101"}
