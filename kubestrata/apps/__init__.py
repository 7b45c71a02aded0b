"""What is live in a cluster, held against the `apps:` section: whose each object is, and what may go."""

# Makes the program declare nothing, for `destroy`. Its value is the id of the CLI's process.
EMPTY_VARIABLE = "KUBESTRATA_EMPTY_APPS"
# For previews alone: the kubeconfig that the cluster stack is about to publish.
KUBECONFIG_VARIABLE = "KUBESTRATA_PREVIEW_KUBECONFIG"
# For previews alone: a file with the addresses that the CLI has found unchanged, and has excluded from the run.
QUIET_VARIABLE = "KUBESTRATA_PREVIEW_QUIET"
