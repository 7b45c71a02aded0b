# What a cluster on Proxmox needs first. Use it with `extends: [setups/bare-metal.yaml]`, set the vars,
# then `kubestrata secret set NAME csi_token`. The CSI driver finds a node's VM by its region and zone labels.
vars:
  service_addresses: 192.0.2.100-192.0.2.119
  proxmox_api: https://pve1.example.net:8006/api2/json
  region: homelab

cluster:
  kubespray:
    group_vars:
      k8s_cluster: {kube_proxy_strict_arp: true}   # or every node answers for MetalLB's addresses

apps:
  default_storage_class: proxmox
  namespaces:
    metallb-system: {pod_security: privileged}
    csi-proxmox: {pod_security: privileged}
  releases:
    metrics-server: {}
    cert-manager: {}
    metallb: {}
    traefik: {after: [addresses]}                  # its Service is not ready without an address
    proxmox-csi-plugin:
      values:
        config:
          clusters:
            - url: ${var.proxmox_api}
              region: ${var.region}
              token_id: kubernetes-csi@pve!csi
              token_secret: ${secret.csi_token}
        storageClass:
          - {name: proxmox, storage: local-lvm}
  manifests:
    addresses:
      after: [metallb]
      namespace: metallb-system
      objects:
        - apiVersion: metallb.io/v1beta1
          kind: IPAddressPool
          metadata: {name: services}
          spec: {addresses: ["${var.service_addresses}"]}
        - {apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: services}}
