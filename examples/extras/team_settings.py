"""Gives each namespace that has an owner a ConfigMap about where it is.

Use it with `apps: {python: [extras/team_settings.py]}`.
"""

import pulumi
from pulumi_kubernetes.core.v1 import ConfigMap


def build(ctx):
    for name, namespace in ctx.spec.apps.namespaces.items():
        if "owner" in namespace.labels:
            ConfigMap(
                f"team-settings-{name}",
                metadata={"name": "team-settings", "namespace": name},
                data={"cluster": ctx.spec.name, "owner": namespace.labels["owner"]},
                opts=pulumi.ResourceOptions(depends_on=[ctx.resources[f"namespace/{name}"]]),
            )
