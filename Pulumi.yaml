name: kubestrata
description: Self-hosted Kubernetes from Proxmox VMs to Helm releases
runtime:
  name: python
  options:
    toolchain: pip
options:
  refresh: always
