"""What a cluster has before its backup, and must have again after any restore."""

import base64
import json
import shutil
import subprocess
import time
from pathlib import Path

from kubestrata import toolchain
from tests.kubespray.lab import kubectl, ready_hello_pods
from tests.testhosts.commands import wait_for

KEPT = "namespace/kube-system secret/kept serviceaccount/reader nodes"


def uids(host):
    return [kubectl(host, f"get {what} -o jsonpath='{{..metadata.uid}}'") for what in KEPT.split()]


class Keepsakes:
    """Its files are outside the project, where a test that loses the project does not reach them."""

    def __init__(self, bed, lab):
        self.bed, self.lab, self.folder = bed, lab, bed.workdir / "keepsakes"
        self.backup = self.folder / "backup.zip"

    def make(self, host):
        """Adds a Secret and an account, and takes the backup."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        kubectl(host, "delete secret/kept serviceaccount/reader clusterrolebinding/reader --ignore-not-found")
        kubectl(host, "create secret generic kept --from-literal=word=marker-of-the-secret")
        kubectl(host, "create serviceaccount reader")
        kubectl(host, "create clusterrolebinding reader --clusterrole=edit --serviceaccount=default:reader")
        (self.folder / "token").write_text(kubectl(host, "create token reader --duration=24h"))
        (self.folder / "uids").write_text(json.dumps(uids(host)))
        (self.folder / "kubeconfig").write_text(self.lab.run("kubeconfig").stdout)
        shutil.copy(self.lab.root / ".kubestrata/passphrase.txt", self.folder)
        self.timed("backup", "backup", "--out", self.backup)

    def timed(self, what, *arguments):
        start = time.monotonic()
        said = self.lab.run(*arguments).output
        self.seconds = time.monotonic() - start
        print(f"\n{what}: {self.seconds:.0f} s", *(line for line in said.splitlines() if " > " not in line), sep="\n")
        return said

    def restore(self, what):
        with self.bed.with_firmware():
            return self.timed(what, "restore", "lab", self.backup, "--yes")

    def compare_with_the_install(self):
        print(f"that is {self.seconds / float((self.bed.workdir / 'install-seconds').read_text()):.2f} first installs")

    def lose_the_state(self):
        """Leaves what the repository has, and the passphrase in a variable."""
        shutil.rmtree(self.lab.root / ".kubestrata")
        shutil.rmtree(Path(self.lab.env["XDG_STATE_HOME"]), ignore_errors=True)
        self.lab.env["PULUMI_CONFIG_PASSPHRASE"] = (self.folder / "passphrase.txt").read_text()

    def put_the_passphrase_back(self):
        shutil.copy(self.folder / "passphrase.txt", self.lab.root / ".kubestrata")

    def _secret(self, *login):
        argv = [toolchain.ensure("kubectl"), *login, "get", "secret", "kept", "-o", "jsonpath={.data.word}"]
        return base64.b64decode(subprocess.run(self.bed.wrap(argv), capture_output=True, check=True).stdout)

    def check(self, hosts):
        old = self.folder / "kubeconfig"
        assert uids(hosts[0]) == json.loads((self.folder / "uids").read_text())
        assert self._secret(f"--kubeconfig={old}") == b"marker-of-the-secret"
        as_reader = self.folder / "reader.kubeconfig"
        login = f"users:\n- name: admin@lab\n  user:\n    token: {(self.folder / 'token').read_text()}\n"
        as_reader.write_text(old.read_text().partition("users:")[0] + login)
        assert self._secret(f"--kubeconfig={as_reader}") == b"marker-of-the-secret"
        self.bed.smoke(hosts)
        wait_for(lambda: ready_hello_pods(hosts[0]) == "2", "the release's pods", 120, 1)
        assert self.lab.changes() == {}
        self.lab.run("drift")
