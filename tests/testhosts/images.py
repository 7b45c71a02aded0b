"""The registry's images, assembled from programs under the names that kubespray asks for."""

from __future__ import annotations

from pathlib import Path

from tests.testhosts import flannel
from tests.testhosts.archives import LIBRARIES, Link, Tree, with_libraries, write_image
from tests.testhosts.commands import run
from tests.testhosts.sources import COREDNS, GUEST, Sources


def publish(sources: Sources, site: Path) -> None:
    pause = site.with_name("pause")
    run("gcc", "-Os", "-static", "-s", "-o", pause, GUEST / "pause.c")
    write_image(site, "pause", ["3.10", "3.10.1"], {"pause": pause}, ["/pause"])
    write_image(site, "coredns/coredns", [f"v{COREDNS}"], {"coredns": sources.runtime / "bin/coredns"}, ["/coredns"])
    write_image(site, "library/busybox", ["debian"], _busybox(sources))
    _kubernetes(sources, site)
    _flannel(sources, site)
    _nginx(sources, site)


def _busybox(sources: Sources) -> Tree:
    busybox = sources.stable / "bin/busybox"
    applets = {f"bin/{name}": Link("busybox") for name in run(busybox, "--list").split()}
    return {**applets, "bin/busybox": busybox, "tmp": None}


def _iptables(root: Path) -> Tree:
    commands = [f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")]
    return {
        "usr/sbin/xtables-nft-multi": root / "usr/sbin/xtables-nft-multi",
        "etc/protocols": root / "etc/protocols",
        **{f"usr/sbin/{command}": Link("xtables-nft-multi") for command in commands},
        **{str(module.relative_to(root)): module for module in (root / LIBRARIES / "xtables").iterdir()},
    }


def _kubernetes(sources: Sources, site: Path) -> None:
    for version, prefix in sources.kubernetes.items():
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
            extra = _iptables(sources.root) if name == "kube-proxy" else {}
            tree: Tree = {f"usr/local/bin/{name}": prefix / "bin" / name, "tmp": None, **extra}
            write_image(site, name, [f"v{version}"], with_libraries(tree, sources.root))


def _flannel(sources: Sources, site: Path) -> None:
    shell = _busybox(sources)
    daemon: Tree = {
        "opt/bin/flanneld": sources.flannel / "flanneld",
        "usr/sbin/nft": sources.root / "usr/sbin/nft",
        **_iptables(sources.root),
    }
    write_image(site, "flannel/flannel", [flannel.TAG], {**shell, **with_libraries(daemon, sources.root)})
    plugin = sources.flannel / "flannel-cni"
    write_image(site, "flannel/flannel-cni-plugin", [flannel.CNI_TAG], {**shell, "flannel": plugin})
    # For the chart: with the plugin `none`, kubespray installs no CNI program at all.
    programs = {f"plugins/{name}": file for name, file in {**sources.cni_plugins, "flannel": plugin}.items()}
    write_image(site, "cni-plugins", ["all"], {**shell, **programs})


def _nginx(sources: Sources, site: Path) -> None:
    nginx: Tree = {
        "usr/sbin/nginx": sources.stable / "usr/sbin/nginx",
        "stream.so": sources.stable / "usr/lib/nginx/modules/ngx_stream_module.so",
        "etc/passwd": b"root:x:0:0::/:\nnobody:x:65534:65534::/:\n",
        "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
        **dict.fromkeys(("var/lib/nginx", "var/log/nginx", "run")),
    }
    entrypoint = ["nginx", "-g", "load_module /stream.so; daemon off;"]
    write_image(site, "library/nginx", ["debian"], with_libraries(nginx, sources.root), entrypoint)
