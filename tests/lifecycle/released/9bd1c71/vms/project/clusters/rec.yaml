cluster:
  kubernetes_version: 1.33.4
  kubespray:
    path: ../kubespray
    extra_vars:
      kube_apiserver_port: 21443
      kube_token: ${secret.token}
  ssh:
    user: ops
    timeout: 5
    public_keys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILvx2qNCPCEkMuVI/lKQ7a1gendn0f59Cu9O0ZCEFEXi
  upgrade:
    ready_timeout: 2
  nodes:
    old:
      roles: []
      ip: 127.0.1.13
      port: 42067
      host_vars:
        ansible_python_interpreter: /usr/bin/python3
        ansible_remote_tmp: /tmp/kubestrata-release/hosts/old/tmp
        kubestrata_authorized_keys: /tmp/kubestrata-release/hosts/old/.ssh/authorized_keys
        kubestrata_claim_file: /tmp/kubestrata-release/hosts/old/claim
        kubestrata_backup_dir: /tmp/kubestrata-release/hosts/old/backups
        kubestrata_package_locks: /tmp/kubestrata-release/hosts/old/package.lock
        kube_config_dir: /tmp/kubestrata-release/hosts/old/kubernetes
        etcd_data_dir: /tmp/kubestrata-release/hosts/old/etcd
        bin_dir: /tmp/kubestrata-release/hosts/bin
        kubestrata_cloud_dir: /tmp/kubestrata-release/hosts/old
      vm:
        id: 203
        cores: 4
        cpu_type: host
        memory: 8192
        disk: 40
        tags:
        - k8s
    w1:
      roles:
      - worker
      ip: 127.0.0.21
      port: 36911
      host_vars:
        ansible_python_interpreter: /usr/bin/python3
        ansible_remote_tmp: /tmp/kubestrata-release/hosts/w1/tmp
        kubestrata_authorized_keys: /tmp/kubestrata-release/hosts/w1/.ssh/authorized_keys
        kubestrata_claim_file: /tmp/kubestrata-release/hosts/w1/claim
        kubestrata_backup_dir: /tmp/kubestrata-release/hosts/w1/backups
        kubestrata_package_locks: /tmp/kubestrata-release/hosts/w1/package.lock
        kube_config_dir: /tmp/kubestrata-release/hosts/w1/kubernetes
        etcd_data_dir: /tmp/kubestrata-release/hosts/w1/etcd
        bin_dir: /tmp/kubestrata-release/hosts/bin
        kubestrata_cloud_dir: /tmp/kubestrata-release/hosts/w1
      vm:
        id: 202
        name: worker-one
        cores: 3
        cpu_type: host
        memory: 6Gi
        machine: q35
        bios: ovmf
        disk: 40
        tags:
        - web
        - k8s
        pool: k8s
        on_boot: false
        disks:
          scsi1:
            size: 10
            backup: false
        network:
          vlan: 20
          mtu: 1400
          domain: example.net
        nics:
          net1:
            bridge: vmbr1
            mtu: 9000
            address: 127.1.0.21/24
        pci:
          hostpci0:
            mapping: gpu
            pcie: true
        extra:
          cpu:
            sockets: 2
          startup:
            order: 2
    m1:
      roles:
      - control-plane
      - etcd
      ip: 127.0.0.1
      port: 34861
      host_vars:
        ansible_python_interpreter: /usr/bin/python3
        ansible_remote_tmp: /tmp/kubestrata-release/hosts/m1/tmp
        kubestrata_authorized_keys: /tmp/kubestrata-release/hosts/m1/.ssh/authorized_keys
        kubestrata_claim_file: /tmp/kubestrata-release/hosts/m1/claim
        kubestrata_backup_dir: /tmp/kubestrata-release/hosts/m1/backups
        kubestrata_package_locks: /tmp/kubestrata-release/hosts/m1/package.lock
        kube_config_dir: /tmp/kubestrata-release/hosts/m1/kubernetes
        etcd_data_dir: /tmp/kubestrata-release/hosts/m1/etcd
        bin_dir: /tmp/kubestrata-release/hosts/bin
        kubestrata_cloud_dir: /tmp/kubestrata-release/hosts/m1
      vm:
        id: 201
  proxmox:
    endpoint: https://127.0.0.1:21006
    ca_file: pve-ca.pem
    hosts:
    - pve1
    template: ubuntu
    network:
      cidr: 127.0.0.0/16
      gateway: 127.0.1.1
      dns:
      - 127.0.1.2
  adopted: true
