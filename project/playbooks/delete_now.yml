---
- name: Destroy VMs at once
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Destroy VMs at once
          tenure.pve.vm:
            operation: delete
            now: true
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
