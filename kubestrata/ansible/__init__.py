"""Runs Ansible, and holds our own playbooks and plugins."""
