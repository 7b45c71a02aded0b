"""The `apps:` section."""

from kubestrata.spec.base import Model


class Apps(Model):
    """What runs on the cluster: the stack `<name>-apps`."""

    python: tuple[str, ...] = ()
    """Files of the project whose `build(ctx)` is called inside the apps stack."""
