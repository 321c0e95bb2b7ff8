---
- name: Roll back to a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Roll back to a snapshot
          tenure.pve.vm:
            operation: rollback
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
