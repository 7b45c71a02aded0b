"""Proxmox: what its VMs are made from, and the part of its API that the provider does not cover."""
