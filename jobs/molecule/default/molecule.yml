---
# Copy the folder `molecule` into a role or a project, and set TENURE_CONFIG.
platforms:
  - name: molecule-default

scenario:
  test_sequence: [destroy, create, converge, idempotence, destroy]
