apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentpools.app.terraform.io
spec:
  group: app.terraform.io
  scope: Namespaced
  names: {kind: AgentPool, plural: agentpools}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
