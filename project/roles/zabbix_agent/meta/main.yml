---
galaxy_info:
  author: The tenure maintainers
  description: Install and configure the Zabbix agent
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: EL
