---
- name: Rebuild VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Rebuild VMs
          tenure.pve.vm:
            operation: rebuild
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
