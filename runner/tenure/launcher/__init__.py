"""Runs playbooks in the image, and keeps what they leave behind."""
