# The cluster prod, kept as its file declares. Run the operator on another cluster than the one that it manages.
# The Secret `environment` holds PULUMI_CONFIG_PASSPHRASE, the backend's login, PROXMOX_VE_API_TOKEN and
# KUBESTRATA_SSH_KEY; the Secret `git` holds a token that reads the repository.
apiVersion: v1
kind: Namespace
metadata: {name: fleet}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workspace, namespace: fleet}
---
# With this, a workspace checks that its caller is the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleet-workspace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: workspace, namespace: fleet}]
---
apiVersion: pulumi.com/v1
kind: Stack
metadata: {name: prod-cluster, namespace: fleet}
spec:
  stack: prod-cluster
  projectRepo: https://git.example.net/platform/infrastructure.git
  branch: refs/heads/main
  gitAuth: {accessToken: {type: Secret, secret: {name: git, key: token}}}
  useLocalStackOnly: true             # where the state is missing, stop; never install over a running cluster
  refresh: true
  continueResyncOnCommitMatch: true   # repairs drift, and runs the second update of a node's replacement
  resyncFrequencySeconds: 3600
  destroyOnFinalize: false            # deleting this object leaves the machines; `kubestrata destroy` deletes them
  serviceAccountName: workspace
  workspaceTemplate:
    spec:
      image: registry.example.net/kubestrata-workspace:1
      envFrom: [{secretRef: {name: environment}}]
---
apiVersion: pulumi.com/v1
kind: Stack
metadata: {name: prod-apps, namespace: fleet}
spec:
  stack: prod-apps
  prerequisites: [{name: prod-cluster}]
  projectRepo: https://git.example.net/platform/infrastructure.git
  branch: refs/heads/main
  gitAuth: {accessToken: {type: Secret, secret: {name: git, key: token}}}
  useLocalStackOnly: true
  refresh: true
  continueResyncOnCommitMatch: true
  resyncFrequencySeconds: 600
  destroyOnFinalize: true             # deleting this object uninstalls the apps
  runProgram: true                    # the program's hook guards each namespace's deletion, so destroy needs it
  serviceAccountName: workspace
  workspaceTemplate:
    spec:
      image: registry.example.net/kubestrata-workspace:1
      envFrom: [{secretRef: {name: environment}}]
