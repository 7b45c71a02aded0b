"""A host's disk: an overlay on the shared root, with a first-boot configuration."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.testhosts.cloud import SEED_FOLDER
from tests.testhosts.commands import run
from tests.testhosts.material import Material
from tests.testhosts.network import GATEWAY, host_address


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"

    def create(self, material: Material) -> None:
        for name in ("root", "upper", "work"):
            (self.folder / name).mkdir()
            (self.folder / name).chmod(0o755)
        layers = f"lowerdir={material.root},upperdir={self.folder}/upper,workdir={self.folder}/work"
        run("mount", "-t", "overlay", "-o", f"{layers},redirect_dir=on", "overlay", self.root)
        # containerd's overlays cannot sit on ours. All of /var/lib, as reset.yml removes containerd's own folder.
        run("cp", "-a", material.root / "var/lib", self.folder / "var-lib")
        run("mount", "--make-private", self.root)
        run("mount", "--bind", self.folder / "var-lib", self.root / "var/lib")
        # conda-forge's runc needs a newer libseccomp than Debian 12's.
        run("cp", material.mirror / "libseccomp.so.2", self.root / "usr/local/lib")
        run("chroot", self.root, "ldconfig")
        self._write("etc/machine-id", f"{uuid.uuid4().hex}\n")

    def personalise(self, n: int, name: str) -> None:
        self._write("etc/hostname", f"{name}\n")
        self._write("etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n{host_address(n)} {name}\n")
        self._write("etc/resolv.conf", f"nameserver {GATEWAY}\n")
        for kind in ("ed25519", "ecdsa"):
            run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", name, "-f", self.root / f"etc/ssh/ssh_host_{kind}_key")

    def add_login(self, user: str, keys: Sequence[str]) -> None:
        home = "root" if user == "root" else f"home/{user}"
        if user != "root":
            run("chroot", self.root, "useradd", "--create-home", "--shell", "/bin/bash", "--password", "*", user)
            self._write("etc/sudoers.d/testbed", f"{user} ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        self._write(f"{home}/.ssh/authorized_keys", "".join(f"{key.strip()}\n" for key in keys), 0o600)
        run("chroot", self.root, "chown", "-R", f"{user}:", f"/{home}/.ssh")

    def insert(self, seed: Mapping[str, str]) -> None:
        run("rm", "-rf", self.root / SEED_FOLDER)
        for name, text in seed.items():
            self._write(f"{SEED_FOLDER}/{name}", text, 0o600)

    def keep_tmp(self) -> None:
        """Stop the boot from emptying /tmp, where a shared folder may be mounted."""
        self._write("etc/tmpfiles.d/tmp.conf", "d /tmp 1777 root root -\n")

    def destroy(self) -> None:
        if self.root.is_mount():
            run("umount", "--lazy", self.root)
        run("rm", "-rf", "--one-file-system", self.folder)

    def _write(self, name: str, text: str, mode: int = 0o644) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text)
        path.chmod(mode)
