"""Imports the VMs in Tofu's state."""
