# An account that may manage Stack resources in one namespace, and the policy that keeps those to VM requests.
# Without the policy, the account could run any code with every Secret of the namespace.
#
# Give this namespace's Secret `environment` a backend (PULUMI_BACKEND_URL), a passphrase, an SSH key and a Proxmox
# token of its own, none of which opens a cluster.
apiVersion: v1
kind: Namespace
metadata: {name: vm-requests}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workspace, namespace: vm-requests}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vm-requests-workspace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: workspace, namespace: vm-requests}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: portal, namespace: vm-requests}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: portal, namespace: vm-requests}
rules:
  - {apiGroups: [pulumi.com], resources: [stacks], verbs: [create, get, list, watch, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: portal, namespace: vm-requests}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portal}
subjects: [{kind: ServiceAccount, name: portal, namespace: vm-requests}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: vm-requests}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [pulumi.com], apiVersions: ["*"], resources: [stacks], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: portal, expression: "request.userInfo.username == 'system:serviceaccount:vm-requests:portal'"}
  variables:
    - name: fixed
      expression: |
        {
          'projectRepo': dyn('https://git.example.net/platform/infrastructure.git'),
          'branch': dyn('refs/heads/main'),
          'gitAuth': dyn({'accessToken': {'type': dyn('Secret'), 'secret': dyn({'name': 'git', 'key': 'token'})}}),
          'refresh': dyn(true),
          'continueResyncOnCommitMatch': dyn(true),
          'resyncFrequencySeconds': dyn(3600),
          'destroyOnFinalize': dyn(true),
          'runProgram': dyn(true),
          'serviceAccountName': dyn('workspace'),
          'workspaceReclaimPolicy': dyn('Delete')
        }
    - name: workspace
      expression: |
        {'spec': {
          'image': dyn('registry.example.net/kubestrata-workspace:1'),
          'envFrom': dyn([{'secretRef': {'name': 'environment'}}])
        }}
    - name: allowed                   # a pattern for each key of the config: the limits of one request
      expression: |
        {
          'request:name': '[a-z0-9][-a-z0-9]*',
          'request:address': '[0-9.]+',
          'request:cores': '[1-8]',
          'request:memory': '(1|2|4|8|16|32)Gi',
          'request:disk': '([2-9]|1[0-9])0Gi',
          'request:generation': '[0-9]+'
        }
    - {name: spec, expression: "dyn(object.spec)"}
  validations:
    - message: a request sets only stack and config; every other key of spec must be as in request.yaml
      expression: |
        variables.spec.all(key, key in ['stack', 'config', 'workspaceTemplate'] || key in variables.fixed) &&
        variables.fixed.all(key, key in variables.spec && variables.spec[key] == variables.fixed[key]) &&
        has(variables.spec.workspaceTemplate) && variables.spec.workspaceTemplate == dyn(variables.workspace)
    - message: spec.stack must be the request's name followed by -vm
      expression: object.spec.stack == object.metadata.name + '-vm'
    - message: config takes only text, for a name, an address, up to 8 cores, up to 32Gi of memory and 20Gi to 190Gi of disk
      expression: |
        has(variables.spec.config) && variables.spec.config.all(key, key in variables.allowed &&
          type(variables.spec.config[key]) == string &&
          variables.spec.config[key].matches('^(' + variables.allowed[key] + ')$'))
    - message: the finalizer is the operator's, and without it the VM would outlive its request
      expression: |
        object.metadata.?finalizers.orValue([]) == (oldObject == null ? [] : oldObject.metadata.?finalizers.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: vm-requests}
spec:
  policyName: vm-requests
  validationActions: [Deny]
