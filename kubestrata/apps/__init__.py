"""Compares a live cluster with the `apps:` section: who owns each object, and what may be deleted."""
