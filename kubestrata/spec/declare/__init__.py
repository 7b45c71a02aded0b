"""Turns the `apps:` section into Kubernetes objects and Helm releases, offline."""
