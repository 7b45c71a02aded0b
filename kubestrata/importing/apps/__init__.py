"""Imports the objects and releases in Tofu's state, and its Helm catalog."""
