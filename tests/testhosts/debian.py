"""What comes from Debian: this machine's tools, unpacked packages and the hosts' root file system."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tests.testhosts.commands import BedError, run

SUITE = "bookworm"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
QUIET = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
TOOLS = {"debootstrap": "debootstrap", "ip": "iproute2", "ssh": "openssh-client", "rsync": "rsync", "gcc": "gcc"}

# A server's basics, then all that kubespray's system_packages role asks for, so that hosts need no apt mirror.
PACKAGES = """
    systemd systemd-sysv dbus openssh-server sudo procps kmod netbase ca-certificates python3 python3-apt
    python3-grpcio git apparmor apt-transport-https bash-completion conntrack curl e2fsprogs ebtables gnupg iproute2
    ipset iptables iputils-ping libseccomp2 mergerfs nftables openssl rsync socat software-properties-common unzip
    xfsprogs ethtool
"""
# These would touch the shared kernel or disk, or wait for a console.
MASKED = """
    apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
    systemd-pstore.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-journald-audit.socket
    console-getty.service getty-static.service
"""


def install_tools() -> None:
    missing = [package for program, package in TOOLS.items() if not shutil.which(program)]
    if missing:
        apt = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300")
        run(*apt, "update")
        run(*apt, "install", "-y", "--no-install-recommends", "libc6-dev", *missing, env=QUIET)


def mirror() -> str:
    """The Debian mirror that this machine's apt uses."""
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    for line in targets.splitlines():
        release, _, uri = line.partition(" ")
        if release == SUITE and uri.rstrip("/").endswith("/debian"):
            return uri
    raise BedError(f"the test hosts need Debian {SUITE}, and apt has no source for it here")


def unpack(suite: str, packages: Sequence[str], into: Path) -> None:
    """Unpack packages without installing them, through an apt state of its own."""
    state = into / ".apt"
    for folder in ("lists/partial", "cache/archives/partial", "empty"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
    settings = {
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "empty",
        "Dir::State::lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    run(*apt, "update")
    run(*apt, "download", *packages, cwd=state)
    for archive in state.glob("*.deb"):
        run("dpkg-deb", "-x", archive, into)
    shutil.rmtree(state)


def build_root(root: Path) -> None:
    # debootstrap cannot resolve virtual packages, so apt installs the rest.
    run("unshare", "--mount", "debootstrap", "--variant=minbase", SUITE, root, mirror(), env=QUIET)
    install(root, PACKAGES.split())
    (root / "usr/lib/modules").mkdir(exist_ok=True)
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    for unit in MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")


def install(root: Path, packages: Sequence[str]) -> None:
    """Install into a root without starting a service, and leave it with no apt source."""
    sources, no_services = root / "etc/apt/sources.list", root / "usr/sbin/policy-rc.d"
    sources.write_text(f"deb {mirror()} {SUITE} main\n")
    no_services.write_text("#!/bin/sh\nexit 101\n")
    no_services.chmod(0o755)
    apt = ("chroot", root, "apt-get", "-qq", "-o", "Dpkg::Options::=--force-unsafe-io")
    run(*apt, "update")
    run(*apt, "install", "-y", "--no-install-recommends", *packages, env=QUIET)
    run(*apt, "clean")
    no_services.unlink()
    sources.write_text("")
