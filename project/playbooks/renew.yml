---
- name: Renew leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Renew leases
          tenure.pve.vm:
            operation: renew
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
