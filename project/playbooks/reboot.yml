---
- name: Reboot VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Reboot VMs
      tenure.pve.vm:
        operation: reboot
