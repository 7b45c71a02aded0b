"""Unattended checks: every cluster's preview and drift, the alerts, and the files that schedule them."""
