---
- name: Delete a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Delete a snapshot
          tenure.pve.vm:
            operation: snapshot_delete
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
