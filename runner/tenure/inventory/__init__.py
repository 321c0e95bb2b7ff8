"""Guests and their notes in, hosts and groups out. Nothing here imports Ansible."""
