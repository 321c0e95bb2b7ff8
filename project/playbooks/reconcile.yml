---
- name: Recover interrupted jobs and report drift
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Recover interrupted jobs and report drift
      tenure.pve.vm:
        operation: reconcile
