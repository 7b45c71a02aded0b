# Three VMs on one Proxmox host, which may be empty. Change the lines marked "yours", then:
#   export PROXMOX_VE_API_TOKEN='kubestrata@pve!pulumi=...'
#   kubestrata doctor     says what is missing, with the commands that grant privileges
#   kubestrata up
cluster:
  kubernetes_version: 1.35.8
  kubespray: {version: 2.32.0}
  ssh:
    user: ubuntu
    public_keys:                                # yours: a key, or a .pub file of this project
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA replace-me
  proxmox:
    endpoint: https://pve.example.net:8006      # yours
    # ca_file: pve-root-ca.pem                  # for Proxmox's own certificate: a copy of /etc/pve/pve-root-ca.pem
    hosts: [pve]                                # yours
    template: ubuntu-2404                       # yours: a cloud-init template. With none, use instead:
    # image: {url: https://cloud-images.ubuntu.com/releases/noble/release-DATE/FILE.img, sha256: ...}
    storage: local-lvm
    network: {bridge: vmbr0, cidr: 192.0.2.0/24, gateway: 192.0.2.1}   # yours
  node_pools:
    cp:                                         # cp-1. Set cluster.api before you raise this count
      count: 1
      roles: [control-plane, etcd]
      vm: {cores: 2, memory: 4Gi, disk: 40Gi}
      first_ip: 192.0.2.11                      # yours: free addresses, outside the DHCP range
      first_vm_id: 211
    worker:                                     # worker-1 and worker-2
      count: 2
      roles: [worker]
      vm: {cores: 4, memory: 8Gi, disk: 60Gi}
      first_ip: 192.0.2.21                      # yours
      first_vm_id: 221

apps:
  namespaces:
    hello: {}
  releases:
    hello: {chart: ./charts/hello, namespace: hello, values: {replicaCount: 2}}
