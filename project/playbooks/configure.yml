---
- name: Change VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Change VMs
          tenure.pve.vm:
            operation: configure
          register: tenure_outcome
      always:
        - name: Publish the outcome
          ansible.builtin.import_tasks: tasks/publish.yml
