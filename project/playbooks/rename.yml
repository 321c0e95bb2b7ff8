---
- name: Rename a VM
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Rename a VM
          tenure.pve.vm:
            operation: rename
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
