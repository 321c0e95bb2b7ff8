---
- name: Destroy the instances
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete each VM at once
      tenure.pve.vm:
        vms: "{{ molecule_yml.platforms }}"
        state: absent
        now: true
