import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from kubestrata import toolchain
from kubestrata.backend import copies
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import result
from kubestrata.spec.project import Project
from kubestrata.spec.scaffold import write_project


@click.command("demo")
@click.argument("directory", type=Path, required=False, metavar="[DIR]")
def command(directory: Path | None) -> None:
    """Play the whole story on the sandbox, and leave nothing running.

    With DIR, the project is kept there.
    """
    if directory and directory.exists() and any(directory.iterdir()):
        raise KubestrataError(f"{directory} is not empty, and the demo ends with a destroy. Name a new folder.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="kubestrata-demo-") as scratch:
        demo = _Demo((directory or Path(scratch, "demo")).resolve(), Path(scratch, "kubeconfig"))
        write_project(demo.root)
        try:
            demo.play()
        finally:
            demo.heading("Stop the sandbox")
            demo.kubestrata("destroy", "--yes")
            copies.discard(Project(demo.root))
    result(f"\nThe demo took {time.monotonic() - start:.0f} s. Your own project starts with: kubestrata init DIR")


class _Demo:
    def __init__(self, root: Path, kubeconfig: Path) -> None:
        self.root, self.kubeconfig, self.count = root, kubeconfig, 0
        # The demo's state is its own, whatever backend the shell has chosen for real clusters.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_CONFIG_")}
        self.env.pop("PULUMI_BACKEND_URL", None)

    def play(self) -> None:
        self.heading("One file declares a cluster and its apps")
        result((self.root / "clusters/sandbox.yaml").read_text(encoding="utf-8").rstrip())
        self.heading("Bring both stacks up, on a real control plane with no kubelet")
        self.kubestrata("up", "--yes")
        self.kubeconfig.write_text(self.kubestrata("kubeconfig", quiet=True), encoding="utf-8")
        self.heading("The account may do what was declared and no more, and the release is a real one")
        account = "--as=system:serviceaccount:team-a:deployer"
        self.client("kubectl", "auth", "can-i", "create", "deployments", "--namespace=team-a", account)
        self.client("kubectl", "auth", "can-i", "delete", "nodes", "--all-namespaces", account, expect=1)
        self.client("helm", "list", "--namespace=team-a")
        self.heading("Ask what an upgrade would do")
        self.plan(2, "--only", "cluster", "--set", "cluster.kubernetes_version=1.34.3")
        self.heading("People change the namespace, scale the release, bind an admin and edit the inventory")
        self.client("kubectl", "label", "namespace", "team-a", "owner=someone-else", "--overwrite")
        self.client("kubectl", "scale", "deployment", "hello", "--replicas=5", "--namespace=team-a")
        self.client("kubectl", "create", "rolebinding", "stray", "--clusterrole=admin", "--user=someone", "-n=team-a")
        result("$ echo intruder >> .kubestrata/sandbox/inventory/inventory.ini")
        with (self.root / ".kubestrata/sandbox/inventory/inventory.ini").open("a", encoding="utf-8") as inventory:
            inventory.write("intruder\n")
        self.heading("`drift` says what changed in the cluster, and who changed it")
        self.kubestrata("drift", expect=2)
        self.heading("The plan holds the repairs. The binding was never ours, so it is deleted only by hand or `prune`")
        self.plan(2)
        self.client("kubectl", "delete", "rolebinding", "stray", "--namespace=team-a")
        self.heading("`up` repairs the rest, and runs no playbook")
        self.kubestrata("up", "--yes")
        self.heading("The plan is clean")
        self.plan(0)
        self.kubestrata("drift")

    def heading(self, text: str) -> None:
        self.count += 1
        result(click.style(f"\n{self.count}. {text}", bold=True))

    def plan(self, expect: int, *arguments: str) -> None:
        self.kubestrata("plan", "--detailed-exitcode", *arguments, expect=expect)

    def kubestrata(self, *arguments: str, expect: int = 0, quiet: bool = False) -> str:
        return self._run(["kubestrata", *arguments], [sys.executable, "-P", "-m", "kubestrata"], expect, quiet)

    def client(self, tool: str, *arguments: str, expect: int = 0) -> None:
        self._run([tool, *arguments], [str(toolchain.ensure(tool)), f"--kubeconfig={self.kubeconfig}"], expect, False)

    def _run(self, shown: list[str], program: list[str], expect: int, quiet: bool) -> str:
        if not quiet:
            result(f"$ {shlex.join(shown)}")
        output = subprocess.PIPE if quiet else None
        with subprocess.Popen(
            [*program, *shown[1:]], cwd=self.root, env=self.env, stdout=output, encoding="utf-8"
        ) as child:
            try:
                text = child.communicate()[0]
            except KeyboardInterrupt:
                child.wait()  # it has to let go of the state before the sandbox can be destroyed
                raise
        if child.returncode != expect:
            raise KubestrataError(f"`{shlex.join(shown)}` exited {child.returncode}, not {expect}; the cause is above.")
        return text
