---
- name: Update SSH keys
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Update SSH keys
          tenure.pve.vm:
            operation: sync_keys
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
