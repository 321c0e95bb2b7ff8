---
- name: Renew leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Renew leases
          tenure.pve.vm:
            operation: renew
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
