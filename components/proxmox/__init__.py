"""The resources under `Machines`."""
