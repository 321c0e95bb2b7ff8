---
- name: Accept offered VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Accept offered VMs
          tenure.pve.vm:
            operation: transfer
            accept: true
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
