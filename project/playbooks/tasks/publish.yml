---
# A task of its own, because Ansible takes no stats from a task that failed.
- name: Publish the outcome
  ansible.builtin.set_stats:
    data: "{{ tenure_outcome.stats | default({}) }}"
    aggregate: false
