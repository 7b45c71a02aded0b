"""Self-hosted Kubernetes from Proxmox VMs to Helm releases, as two Pulumi stacks."""

__version__ = "0.1.0"
