"""Drives the Pulumi engine for the CLI, through its Automation API."""
