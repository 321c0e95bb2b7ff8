---
# For the launcher only: it runs any operation that has no playbook of its own.
- name: Run a job
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the job
      tenure.pve.vm:
        operation: "{{ lookup('ansible.builtin.env', 'TENURE_OPERATION') }}"
