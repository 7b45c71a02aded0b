# What a portal posts for one VM. It chooses the name, the stack and the config; portal.yaml fixes the rest.
apiVersion: pulumi.com/v1
kind: Stack
metadata: {name: build-7, namespace: vm-requests}
spec:
  stack: build-7-vm
  config:
    request:name: build-7
    request:address: 192.0.2.107
    request:cores: "4"
    request:memory: 8Gi
    request:disk: 60Gi
  projectRepo: https://git.example.net/platform/infrastructure.git
  branch: refs/heads/main
  gitAuth: {accessToken: {type: Secret, secret: {name: git, key: token}}}
  refresh: true
  continueResyncOnCommitMatch: true
  resyncFrequencySeconds: 3600
  destroyOnFinalize: true
  runProgram: true                    # so that destroy first checks that the VM is still this request's
  serviceAccountName: workspace
  workspaceReclaimPolicy: Delete      # no idle pod for each VM
  workspaceTemplate:
    spec:
      image: registry.example.net/kubestrata-workspace:1
      envFrom: [{secretRef: {name: environment}}]
