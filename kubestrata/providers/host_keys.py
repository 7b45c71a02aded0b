"""A machine's SSH host key, trusted on first use and kept in state."""

from pulumi import dynamic

from kubestrata.base.data import Object
from kubestrata.base.secrets import CONFIG_NAMESPACE, SSH_KEY, Secrets


class HostKeyProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        self._private_key = req.config.get(f"{CONFIG_NAMESPACE}:{SSH_KEY}")

    def create(self, props: Object) -> dynamic.CreateResult:
        from kubestrata.hosts.ssh import BASTION, Target, temporary_access  # not needed for a refresh

        def target(values: Object) -> Target:
            return Target(values["name"], values["address"], int(values["port"]), values["user"])

        bastion = target(props["bastion"]) if props.get("bastion") else None
        known = {BASTION: props["bastion_key"]} if bastion else {}
        login = props.pop("login", None) or self._private_key
        secrets = Secrets("", {SSH_KEY: login} if login else {})
        with temporary_access(bastion, known, secrets) as access:
            key = access.scan(target(props["target"]), int(props["timeout"]))
        return dynamic.CreateResult(props["target"]["name"], props | {"key": key})

    def diff(self, _id: str, olds: Object, news: Object) -> dynamic.DiffResult:
        """Scans the key again only if the machine is a different one, not if just the way to reach it changed."""
        changed = olds["machine"] != news["machine"]
        return dynamic.DiffResult(changes=changed, replaces=["machine"] if changed else [])
