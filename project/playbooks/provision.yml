---
- name: Run the site's steps on VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the site's steps on VMs
      tenure.pve.vm:
        operation: provision
