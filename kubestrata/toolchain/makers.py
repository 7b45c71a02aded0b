"""Where the makers publish their builds."""

from kubestrata.toolchain.download import MakersBuild
from kubestrata.toolchain.host import Platform
from kubestrata.toolchain.pins import MAKER_SHA256
from kubestrata.toolchain.sources import Unavailable

GITHUB = "https://github.com"
KUBERNETES = "https://dl.k8s.io"
HELM = "https://get.helm.sh"

LANGUAGE_HOST_FILES = ("pulumi-language-python", "pulumi-language-python-exec", "pulumi-resource-pulumi-python")
PLUGIN_OWNERS = {"command": "pulumi", "kubernetes": "pulumi", "proxmoxve": "muhlba91"}


def kubernetes(tool: str, version: str, host: Platform) -> MakersBuild:
    if tool != "kubectl" and host.os != "linux":
        raise Unavailable(f"Kubernetes publishes {tool} for Linux only, not for macOS")
    url = f"{KUBERNETES}/release/v{version}/bin/{host.os}/{host.arch}/{tool}"
    return MakersBuild(url, f"{url}.sha256", (tool,), MAKER_SHA256.get(f"{tool} {version} {host}"))


def helm(tool: str, version: str, host: Platform) -> MakersBuild:
    url = f"{HELM}/helm-v{version}-{host}.tar.gz"
    return MakersBuild(url, f"{url}.sha256sum", (tool,), MAKER_SHA256.get(f"{tool} {version} {host}"))


def etcd(tool: str, version: str, host: Platform) -> MakersBuild:
    base = f"{GITHUB}/etcd-io/etcd/releases/download/v{version}"
    url = f"{base}/etcd-v{version}-{host}.{'tar.gz' if host.os == 'linux' else 'zip'}"
    return MakersBuild(url, f"{base}/SHA256SUMS", ("etcd", "etcdctl"), MAKER_SHA256.get(f"etcd {version} {host}"))


def pulumi(version: str, host: Platform) -> MakersBuild:
    base = f"{GITHUB}/pulumi/pulumi/releases/download/v{version}"
    url = f"{base}/pulumi-v{version}-{host.os}-{'x64' if host.arch == 'amd64' else host.arch}.tar.gz"
    return MakersBuild(url, f"{base}/pulumi-{version}-checksums.txt", ("pulumi", *LANGUAGE_HOST_FILES))


def plugin(name: str, version: str, host: Platform) -> MakersBuild:
    base = f"{GITHUB}/{PLUGIN_OWNERS[name]}/pulumi-{name}/releases/download/v{version}"
    file = f"pulumi-resource-{name}"
    return MakersBuild(
        f"{base}/{file}-v{version}-{host}.tar.gz", f"{base}/pulumi-{name}_{version}_checksums.txt", (file,)
    )
