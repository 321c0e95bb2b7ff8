---
- name: Check the operating system
  ansible.builtin.assert:
    that: ansible_facts.os_family in ["Debian", "RedHat"]
    fail_msg: This role is for the Debian and RHEL families.
    quiet: true

- name: Look for the agent
  ansible.builtin.stat:
    path: /usr/sbin/zabbix_agentd
    get_checksum: false
  register: zabbix_agent_program

# Only when it is missing, so that a repeat needs no package source.
- name: Install the agent
  when: not zabbix_agent_program.stat.exists
  block:
    - name: Install its package
      when: ansible_facts.os_family == "Debian"
      ansible.builtin.apt:
        name: zabbix-agent
        update_cache: true
        install_recommends: false
        lock_timeout: 300

    - name: Install its package
      when: ansible_facts.os_family == "RedHat"
      ansible.builtin.dnf:
        name: "{{ item }}"
        lock_timeout: 300
      loop: "{{ (['epel-release'] if zabbix_agent_epel | bool else []) + ['zabbix-agent'] }}"

# EPEL's package has it in /etc, and Debian's and Zabbix's own in /etc/zabbix.
- name: Find the configuration
  ansible.builtin.find:
    paths: [/etc, /etc/zabbix]
    patterns: zabbix_agentd.conf
  register: zabbix_agent_configuration
  failed_when: zabbix_agent_configuration.matched == 0

- name: Configure the agent
  ansible.builtin.lineinfile:
    path: "{{ zabbix_agent_configuration.files[0].path }}"
    regexp: "^{{ item.key | regex_escape }}="
    line: "{{ item.key }}={{ item.value }}"
  vars:
    zabbix_agent_basics:
      Server: "{{ zabbix_server }}"
      ServerActive: "{{ zabbix_agent_server_active }}"
      Hostname: "{{ zabbix_agent_hostname }}"
      ListenPort: "{{ zabbix_agent_port }}"
  loop: "{{ zabbix_agent_basics | combine(zabbix_agent_settings) | dict2items }}"
  loop_control:
    label: "{{ item.key }}"
  notify: Restart the agent

- name: Apply the configuration
  ansible.builtin.meta: flush_handlers

- name: Run the agent, now and at boot
  ansible.builtin.service:
    name: zabbix-agent
    state: started
    enabled: true

# The service manager reports a start even when the agent rejects its configuration.
- name: Check that the agent listens
  ansible.builtin.wait_for:
    host: "{{ (zabbix_agent_settings.ListenIP | default('127.0.0.1')).split(',') | first }}"
    port: "{{ zabbix_agent_port }}"
    timeout: 20
    msg: The agent did not start. Its log on the VM says why.
