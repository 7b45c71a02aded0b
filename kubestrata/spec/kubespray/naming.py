"""What Kubernetes calls a machine that kubespray has joined."""

from kubestrata.spec.kubespray.templates import is_true
from kubestrata.spec.kubespray.variables import Variables, resolved

VARIABLE = "kube_override_hostname"


def kubernetes_name(name: str, variables: Variables) -> str | None:
    """Returns the Node's name, or None if only the machine can tell. `name` is the one in the inventory.

    kubespray names the Node `kube_override_hostname`, which defaults to `name`; if that is empty, the kubelet takes
    the host name. `override_system_hostname` only decides whether the host name is set to `name`.
    """
    short = name.partition(".")[0]
    known: Variables = {"inventory_hostname": name, "inventory_hostname_short": short}
    if is_true(variables.get("override_system_hostname", True)):
        known |= {"ansible_hostname": short, "ansible_nodename": name}
    found = resolved(variables.get(VARIABLE, name) or "{{ ansible_nodename }}", variables | known)
    return None if found is None else str(found).strip().lower()  # the kubelet lowers it
