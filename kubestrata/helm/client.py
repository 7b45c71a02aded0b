"""Runs the Helm CLI. The same program renders a release for the plan and installs it, with the same values."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kubestrata import toolchain
from kubestrata.base import guardian
from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.helm.edits import WITHOUT_DRIFT, Edits, post_renderer
from kubestrata.helm.revisions import MARK
from kubestrata.kube.client import active_entries, write_kubeconfig
from kubestrata.spec.declare.model import HelmRelease

_HISTORY = 10  # revisions to keep, which is Helm's own default


class HelmError(KubestrataError):
    """Helm's own words, which may quote a secret. Mask them before they are shown."""


@dataclass(frozen=True)
class Order:
    """One install or upgrade."""

    release: HelmRelease
    chart: str
    values: Object = field(repr=False)
    is_upgrade: bool


@dataclass(frozen=True)
class Helm:
    root: Path
    kubeconfig: str | None = field(repr=False)
    """None while there is no cluster."""

    def rehearse(self, order: Order) -> str:
        """Renders as `apply` would, hooks included. This fails if the cluster lacks one of the kinds."""
        flags = ["--dry-run=server", "--take-ownership", "--output=json"]
        record = json.loads(self._run([*_verb(order), *flags], order))
        return "\n---\n".join([record.get("manifest") or "", *(each["manifest"] for each in record.get("hooks") or ())])

    def template(self, order: Order, kubernetes: str | None, api_versions: Sequence[str]) -> str:
        """Renders for a cluster as it is going to be. Helm adds the versions that it knows to `api_versions`."""
        flags = [f"--api-versions={each}" for each in api_versions] + ["--is-upgrade"] * order.is_upgrade
        flags += [f"--kube-version={kubernetes}"] * bool(kubernetes) + ["--dry-run=server"] * bool(self.kubeconfig)
        return self._run(["template", *flags], order)

    def apply(
        self, order: Order, mark: str, description: str, edits: Edits, *, wait: bool, hooks: bool, atomic: bool
    ) -> str | None:
        """If `edits` keep drift, it returns the manifest without that."""
        flags = [f"--labels={MARK}={mark}", f"--description={description}"]
        flags += [f"--timeout={order.release.settings.timeout}s", "--output=json"]
        flags += ["--wait", "--wait-for-jobs"] * wait + ["--no-hooks"] * (not hooks) + ["--atomic"] * atomic
        flags += ["--take-ownership"] * edits.takes_over
        if not edits.fields and not edits.keeps_drift:
            self._run([*_verb(order), *flags], order)
            return None
        with guardian.guarded_folder() as folder:
            flags.append(f"--post-renderer={post_renderer(folder, order.release.namespace, edits)}")
            self._run([*_verb(order), *flags], order)
            return (folder / WITHOUT_DRIFT).read_bytes().decode() if edits.keeps_drift else None

    def uninstall(self, address: str, timeout: int, *, wait: bool, hooks: bool) -> None:
        _, namespace, name = address.split("/")
        flags = [f"--timeout={timeout}s", "--ignore-not-found", *["--wait"] * wait, *["--no-hooks"] * (not hooks)]
        self._run(["uninstall", name, f"--namespace={namespace}", *flags])

    def _run(self, arguments: list[str], order: Order | None = None) -> str:
        argv = [str(toolchain.ensure("helm")), *arguments]
        if order:
            argv += [order.release.name, order.chart, f"--namespace={order.release.namespace}", "--values=-"]
            argv += [f"--set={each}" for each in order.release.whole_numbers]
        with guardian.guarded_folder() as folder:
            done = subprocess.run(
                argv,
                cwd=self.root,
                env=self._environment(folder),
                input=_as_yaml(order.values) if order else "",
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        if done.returncode:
            cause = re.sub(r"^(INSTALLATION|UPGRADE) FAILED: ", "", done.stderr.partition("Error: ")[2] or done.stderr)
            raise HelmError(cause.partition("\nUse --debug")[0].strip() or f"Helm ended with status {done.returncode}")
        return done.stdout

    def _environment(self, folder: Path) -> dict[str, str]:
        """None of the user's Helm settings counts, since they could name another cluster or another store."""
        (file := folder / "kubeconfig").write_text(self._kubeconfig_text(), encoding="utf-8")
        return {name: value for name, value in os.environ.items() if not name.startswith("HELM_")} | {
            guardian.RUN_VARIABLE: str(folder),
            "HELM_KUBECONTEXT": "helm" if self.kubeconfig else "",
            "KUBECONFIG": str(file),
            "KUBECACHEDIR": str(folder),
            "HELM_PLUGINS": str(folder / "plugins"),
            "HELM_QPS": "500",
            "HELM_BURST_LIMIT": "1000",
        }

    def _kubeconfig_text(self) -> str:
        if not self.kubeconfig:
            return ""
        cluster, user = active_entries(self.kubeconfig)
        if "/" in (command := user.get("exec", {}).get("command", "")):  # Helm would start at the file's folder
            user["exec"]["command"] = str(self.root / command)
        return write_kubeconfig("helm", cluster, user)


def _verb(order: Order) -> list[str]:
    # --replace lets an install run again, with its hooks, over one that failed or was killed.
    return ["upgrade", "--reset-values", f"--history-max={_HISTORY}"] if order.is_upgrade else ["install", "--replace"]


def _as_yaml(values: Object) -> str:
    """Quotes and tags every value, since Helm would take a bare `y` or `1e3` for something other than text."""
    return yaml.safe_dump(json.loads(json.dumps(values)), default_style='"', width=2**30)
