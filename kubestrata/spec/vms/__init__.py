"""The keys that describe VMs, and their checks."""
