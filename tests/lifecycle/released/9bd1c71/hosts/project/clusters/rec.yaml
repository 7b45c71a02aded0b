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
  upgrade:
    ready_timeout: 2
  nodes:
    w1:
      roles:
      - worker
      ip: 127.0.0.21
      port: 44357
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
      labels:
        tier: web
      taints:
      - dedicated=web:NoSchedule
    m1:
      roles:
      - control-plane
      - etcd
      ip: 127.0.0.1
      port: 37697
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
apps:
  namespaces:
    team-a:
      service_accounts: &id001
        deployer: {}
      roles: &id002
        reader:
        - resources:
          - pods
          verbs:
          - get
      labels:
        owner: a
      secrets:
        db:
          password: ${secret.db}
    team-b:
      service_accounts: *id001
      roles: *id002
      default_deny: true
    legacy:
      labels:
        owner: platform
    kube-public:
      labels:
        patched: 'yes'
  access:
    readers:
      service_accounts:
      - team-a/deployer
      - team-b/deployer
      role: reader
      namespaces:
      - team-a
      - team-b
      can:
      - get pods
  manifests:
    web:
      wait: false
      objects:
      - apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
          namespace: team-b
        spec:
          replicas: 2
          selector:
            matchLabels:
              app: web
          template:
            metadata:
              labels:
                app: web
            spec:
              containers:
              - name: main
                image: pause
    widgets:
      objects:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata:
          name: widgets.example.net
        spec:
          group: example.net
          scope: Namespaced
          names:
            kind: Widget
            plural: widgets
          versions:
          - name: v1
            served: true
            storage: true
            schema: &id003
              openAPIV3Schema:
                type: object
                x-kubernetes-preserve-unknown-fields: true
          - name: v2
            served: true
            storage: false
            schema: *id003
      - apiVersion: example.net/v1
        kind: Widget
        metadata:
          name: first
          namespace: team-b
        spec:
          size: 3
  releases:
    probe:
      chart: ./charts/probe
      namespace: team-a
      values:
        password: ${secret.db}
  adopt:
  - namespace/legacy
