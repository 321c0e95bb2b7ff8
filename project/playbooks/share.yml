---
- name: Share VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Share VMs
          tenure.pve.vm:
            operation: share
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
