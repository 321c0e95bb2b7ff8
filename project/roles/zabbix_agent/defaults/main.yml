---
zabbix_agent_server_active: "{{ zabbix_server }}"
zabbix_agent_hostname: "{{ tenure_name | default(inventory_hostname) }}"
zabbix_agent_port: 10050
zabbix_agent_epel: true
zabbix_agent_settings: {}
