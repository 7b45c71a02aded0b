from kubestrata.updates.network import network_first


def test_what_has_pods_follows_the_network_unless_the_network_needs_it():
    needs = {"ns": set(), "web": {"ns"}, "crds": {"ns"}, "base": {"crds"}, "cni": {"base"}, "role": {"ns"}}
    ordered = network_first(needs, {"cni"}, ["web", "crds", "base", "cni"])
    assert ordered == needs | {"web": {"ns", "cni"}}
    assert list(ordered).index("web") > list(ordered).index("cni")
