---
- name: Change VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Change VMs
          tenure.pve.vm:
            operation: configure
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
