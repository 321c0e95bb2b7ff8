---
- name: Delete a batch
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete a batch
      tenure.pve.vm:
        operation: destroy
