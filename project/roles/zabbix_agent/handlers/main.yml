---
- name: Restart the agent
  ansible.builtin.service:
    name: zabbix-agent
    state: restarted
