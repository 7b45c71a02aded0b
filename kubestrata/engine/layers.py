"""Hands each layer's observer what the state says of it. A layer that fails does not stop the others."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.record import AppsRecord
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import DriftReport, Finding
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import name_of
from kubestrata.drift.applied import HOLDER, Applied
from kubestrata.drift.apps import Observer
from kubestrata.drift.from_python import made_by_python, with_python_objects
from kubestrata.drift.nodes import observe_certificates, observe_nodes
from kubestrata.engine.backend import Snapshot, StoredStack, opened
from kubestrata.engine.environment import owner
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig, read_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.spec.declare.section import declare
from kubestrata.spec.ignoring import not_ignored
from kubestrata.spec.load import Spec
from kubestrata.spec.strings import SECRET, secret_keys


@dataclass
class Layers:
    spec: Spec
    report: DriftReport
    cluster_state: StoredStack
    apps_state: StoredStack
    kubeconfig_file: Path | None

    def observe(self, cluster: Snapshot | None, apps: Snapshot | None) -> None:
        name = self.spec.name
        if not cluster or not cluster.resources:
            raise KubestrataError(
                f"nothing of {name} has been applied, so there is nothing to compare. Run `up` first."
            )
        if any(name_of(each["urn"]).startswith(("vm/", "machine/")) for each in cluster.resources):
            with self._layer("machines") as found:
                from kubestrata.drift.machines import observe_machines

                found += observe_machines(self.spec, self._secrets(self.cluster_state), cluster.resources)
        if "kubeconfig" not in cluster.stack_outputs:
            if self.spec.has_kubernetes:
                raise KubestrataError(f"the cluster of {name} is not installed yet. Run `up`.")
            return
        kubeconfig = self._kubeconfig(cluster)
        with Kube(kubeconfig, directory=self.spec.root) as kube:
            with self._layer("cluster") as found:
                found += self._cluster(kube, kubeconfig, cluster)
            with self._layer("apps") as found:
                found += self._apps(LiveObjects(kube), apps or Snapshot(), bool(cluster.stack_outputs.get("sandbox")))

    @contextlib.contextmanager
    def _layer(self, layer: str) -> Iterator[list[Finding]]:
        found: list[Finding] = []
        try:
            yield found
        except KubestrataError as error:
            self.report.errors.append(f"{layer}: {error}")
        self.report.findings += not_ignored(found, self.spec.drift.ignore)

    def _secrets(self, state: StoredStack) -> Secrets:
        return Secrets(self.spec.name) if self.kubeconfig_file else state.secrets()

    def _kubeconfig(self, cluster: Snapshot) -> str:
        spec, outputs = self.spec, cluster.stack_outputs
        if self.kubeconfig_file:
            return read_kubeconfig(self.kubeconfig_file, spec.root)
        source = spec.cluster.kubeconfig
        if source and (SECRET.fullmatch(source) or (spec.root / source).exists()):  # the published one may have expired
            return existing_kubeconfig(spec, self._secrets(self.cluster_state))
        if outputs.get("tunnel") and spec.cluster.ssh.bastion:
            from kubestrata.hosts.ssh import open_tunnel

            open_tunnel(spec, self._secrets(self.cluster_state), outputs["tunnel"])
        return str(outputs["kubeconfig"])

    def _cluster(self, kube: Kube, kubeconfig: str, cluster: Snapshot) -> Iterator[Finding]:
        text = cluster.outputs("record").get("input")
        yield from observe_certificates(kubeconfig, renewable=bool(text) and not self.kubeconfig_file)
        if not text:
            return
        from kubestrata.runner.job import COMMAND, GENERATION_VARIABLE

        record = ClusterRecord.decode(text)
        ran = (cluster.outputs(COMMAND).get("environment") or {}).get(GENERATION_VARIABLE)
        if ran not in (None, str(record.generation)):
            raise KubestrataError(f"the last `up` of {self.cluster_state.name} has not finished. Run it again.")
        yield from observe_nodes(kube, record.target)

    def _apps(self, live: LiveObjects, snapshot: Snapshot, sandbox: bool) -> list[Finding]:
        if not (record := AppsRecord.read(snapshot.outputs("record").get("input"))).cluster:
            self.report.notes.append("No apps have been applied yet.")
            return []
        if record.describes_another(live.identity):
            raise KubestrataError(f"{live.kube.server} is another cluster than the one that the apps were put on.")
        resources = [each for each in snapshot.resources if each["type"].startswith("kubernetes:")]
        own = {name_of(each["urn"]) for each in resources}
        applied = Applied.read(snapshot.outputs(HOLDER), live.identity)
        if applied.with_secrets and not self.kubeconfig_file:
            applied = Applied.read(
                (self.apps_state.snapshot(decrypted=True) or snapshot).outputs(HOLDER), live.identity
            )
        declared = self.spec.declared or declare(self.spec.apps, self.spec.root, self.spec.scope)
        in_file = {*declared.objects, *declared.releases}
        if (own & in_file) - applied.addresses - set(record.install_only):
            secret = self._secrets(self.apps_state).require if not self.kubeconfig_file else str
            applied = applied.within(
                own, Applied.declared(live.identity, declared, self.spec.apps, Inputs(self._owner, sandbox, secret))
            )
        if self.kubeconfig_file and applied.with_secrets:
            applied = replace(applied, secret_fields=None, secret_values=None)
            self.report.notes.append("Secret values are compared only where the state is decrypted.")
        # An `up` that failed may have given a release its first secret, and recorded nothing.
        unrecorded = {address for address, each in declared.releases.items() if secret_keys(each.values)}
        if unrecorded := unrecorded.difference(applied.with_secrets):
            applied = replace(applied, with_secrets=[*applied.with_secrets, *unrecorded], secret_values=None)
        from_python = [each for each in resources if "/" not in name_of(each["urn"])]
        known = {*in_file, *own, *made_by_python(opened(each.get("outputs", {})) for each in from_python)}
        seen = Observer.of(self.spec, live, with_python_objects(applied, from_python), self._owner, known).look()
        self.report.errors += [f"apps: {error}" for error in seen.errors]
        return seen.findings

    @cached_property
    def _owner(self) -> str:
        return owner(self.cluster_state.project, self.spec.name)
