"""What the action plugin does, free of Ansible: variables in, a job run, a result out."""
