# Flux with a repository of modules, and an account for a portal that may only manage Terraform resources.
# Use it with `extends: [setups/flux-terraform.yaml]`; `kubestrata kubeconfig NAME --as flux-system/portal`
# then prints the portal's kubeconfig. A Terraform resource runs code with the runner's rights, so trust the portal
# as far as you trust the runner.
vars:
  modules_repository: https://git.example.net/platform/modules.git

apps:
  namespaces:
    flux-system:
      service_accounts:
        portal: {token: true}
      roles:
        terraforms:
          - {api_groups: [infra.contrib.fluxcd.io], resources: [terraforms], verbs: [create, get, list, watch, update, patch, delete]}
  access:
    portal:
      service_accounts: [flux-system/portal]
      role: terraforms
      namespaces: [flux-system]
      can: [create terraforms.infra.contrib.fluxcd.io]
      cannot: [get secrets, create pods, update gitrepositories.source.toolkit.fluxcd.io]
  releases:
    flux2: {}
    tofu-controller:
      values: {awsPackage: {install: false}}
  manifests:
    modules:
      after: [flux2]
      objects:
        - apiVersion: source.toolkit.fluxcd.io/v1
          kind: GitRepository
          metadata: {name: modules, namespace: flux-system}
          spec:
            url: ${var.modules_repository}
            ref: {branch: main}
            interval: 5m
