---
- name: Clone a VM
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Clone a VM
          tenure.pve.vm:
            operation: clone
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
