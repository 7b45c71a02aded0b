"""The Kubernetes API: the client, kubeconfigs, and the comparison of objects field by field."""
