---
- name: Take a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Take a snapshot
          tenure.pve.vm:
            operation: snapshot
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
