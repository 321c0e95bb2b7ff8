---
# A site file as AWX's credential takes it: no key names a file, and the secrets are fields.
# example.json is its export.
proxmox:
  url: https://pve1.example.org:8006
  token_id: tenure@pve!runner
  pool: tenure
admins: [admin]
defaults: {image: debian-13, size: small}
images:
  debian-13: {template: 9000, user: debian}
  rocky-10: {template: 9001, user: rocky}
sizes:
  small: {cores: 1, memory: 1G}
  large: {cores: 4, memory: 8G, disk: 40G}
limits: {cores: 1-8, memory: 512M-8G}
networks:
  dev: {bridge: vmbr0, vlan: 60, subnet: 192.0.2.0/24, gateway: 192.0.2.1}
quotas:
  default: {vms: 5, cores: 16, memory: 32G}
leases: {default: 14d, max: 90d}
trash: 24h
transfers: accept
provision:
  steps:
    zabbix: {role: tenure.pve.zabbix_agent, vars: {zabbix_server: 192.0.2.9}}
