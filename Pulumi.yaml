name: kubestrata
description: Self-hosted Kubernetes from Proxmox VMs to Helm releases
runtime: python
options:
  refresh: always
