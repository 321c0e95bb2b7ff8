---
- name: Rename a VM
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Rename a VM
          tenure.pve.vm:
            operation: rename
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
