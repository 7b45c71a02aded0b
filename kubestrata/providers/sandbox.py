"""The sandbox's processes and data. The playbook starts them; this resource ends them, even after a failed start."""

from typing import Any

from pulumi import dynamic


class SandboxProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["cluster_id"], props)

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def delete(self, id_: str, _props: dict[str, Any]) -> None:
        from kubestrata.sandbox.plane import ControlPlane  # not needed for a refresh

        ControlPlane.of(id_).remove()
