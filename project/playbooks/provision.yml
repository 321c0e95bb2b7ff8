---
- name: Run the site's steps on VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Run the site's steps on VMs
          tenure.pve.vm:
            operation: provision
          register: tenure_outcome
      always:
        - name: Publish the outcome
          ansible.builtin.import_tasks: tasks/publish.yml
