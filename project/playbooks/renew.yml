---
- name: Renew leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Renew leases
          tenure.pve.vm:
            operation: renew
          register: tenure_outcome
      always:
        - name: Publish the outcome
          ansible.builtin.import_tasks: tasks/publish.yml
