"""A root like Debian's cloud image: cloud-init and systemd's network services set a host up from a seed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tests.testhosts import debian
from tests.testhosts.commands import run

PACKAGES = ("cloud-init", "systemd-resolved")
# A host has no CD drive, and NoCloud reads the same files from here.
SEED_FOLDER = "var/lib/cloud/seed/nocloud"
SETTINGS = """
# No data source that asks the network.
datasource_list: [NoCloud, None]
# The hosts have no apt mirror, no locales and no disk to grow.
apt: {preserve_sources_list: true}
locale: false
growpart: {mode: "off"}
resize_rootfs: false
# netplan finds a card by its permanent address, which a veth lacks.
system_info: {network: {renderers: [networkd]}}
"""


@dataclass(frozen=True)
class Machine:
    """What a hypervisor gives a guest at each start."""

    mac: str
    seed: Mapping[str, str]


def build_root(plain: Path, root: Path) -> None:
    run("cp", "-a", f"{plain}/.", root)
    debian.install(root, PACKAGES)
    (root / "etc/cloud/cloud.cfg.d/99-test-host.cfg").write_text(SETTINGS)
    (root / "etc/hostname").write_text("localhost\n")
    run("chroot", root, "systemctl", "enable", "systemd-networkd", "systemd-resolved")
