---
- name: Delete VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Delete VMs
          tenure.pve.vm:
            operation: delete
          register: tenure_outcome
      always:
        - name: Publish the outcome
          ansible.builtin.import_tasks: tasks/publish.yml
