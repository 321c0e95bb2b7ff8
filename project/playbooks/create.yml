---
- name: Create VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Create VMs
          tenure.pve.vm:
            operation: create
          register: tenure_outcome
      always:
        - name: Publish the outcome
          ansible.builtin.import_tasks: tasks/publish.yml
