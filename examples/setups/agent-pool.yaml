# An operator by Helm, its token and a resource of its own. Use it with `extends: [setups/agent-pool.yaml]`,
# then `kubestrata secret set NAME tfc_token`.
vars:
  organization: example

apps:
  namespaces:
    agents:
      secrets:
        terraformrc: {token: "${secret.tfc_token}"}
  releases:
    terraform-cloud-operator:
      upgrade_crds: true
      values: {operator: {watchedNamespaces: [agents]}}
  manifests:
    agent-pool:
      after: [terraform-cloud-operator]
      objects:
        - apiVersion: app.terraform.io/v1alpha2
          kind: AgentPool
          metadata: {name: "${cluster.name}", namespace: agents}
          spec:
            name: ${cluster.name}
            organization: ${var.organization}
            token: {secretKeyRef: {name: terraformrc, key: token}}
            agentTokens: [{name: agent}]
            agentDeployment: {replicas: 1}
