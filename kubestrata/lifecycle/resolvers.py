"""The DNS settings that keep a new cluster's DNS from forwarding to itself.

kubespray makes nodelocaldns each node's first name server, and has nodelocaldns and CoreDNS forward to the node's name
servers. A DNS pod that starts after that, as after a reboot, finds the loop and exits.
"""

from collections.abc import Iterator

from kubestrata.lifecycle.state import ClusterState

# kubespray looks past systemd-resolved's stub, which no pod can reach, only on the distributions that it lists.
_PAST_THE_STUB = {
    "kube_resolv_conf": "{{ '/run/systemd/resolve/resolv.conf' if systemd_resolved_enabled.rc | default(1) == 0"
    " else '/etc/resolv.conf' }}"
}
# These take effect only if kubespray manages the nodes' own resolvers.
_OF_THE_NODES = ("upstream_dns_servers", "nameservers", "searchdomains")


def without_loop(current: ClusterState, desired: ClusterState, *, adopted: bool) -> ClusterState:
    """Adds the settings at a first install, and from then on. A cluster that was installed without them gets none."""
    is_new = current.version is None and not adopted
    if desired.sandbox or not desired.version or not (is_new or _PAST_THE_STUB.keys() <= current.own_vars.keys()):
        return desired
    layers = [desired.extra_vars, *desired.group_vars.values(), *(member.host_vars for member in desired.members)]
    given = {name for layer in layers for name in _OF_THE_NODES if layer.get(name)}
    added = dict(_PAST_THE_STUB)
    if not given:
        added["resolvconf_mode"] = "none"
    elif "nameservers" in given and "upstream_dns_servers" not in given:
        added["upstream_dns_servers"] = "{{ nameservers | default([]) }}"
    return desired.but(own_vars=desired.own_vars | added)


def loop_warnings(state: ClusterState) -> Iterator[str]:
    """Warns if the file's own variables bring the loop back."""
    first = next((member for member in state.members if member.is_control_plane), None)
    if first is None or not _PAST_THE_STUB.keys() <= state.own_vars.keys():
        return
    values = state.variables(first)
    managed = values.get("resolvconf_mode", "host_resolvconf") == "host_resolvconf" and values.get("dns_mode") != "none"
    if managed and not values.get("upstream_dns_servers"):
        yield (
            "the nodes will ask the cluster's DNS, which asks the nodes' name servers, so it can loop after a reboot. "
            "Set upstream_dns_servers, or remove resolvconf_mode and searchdomains."
        )
