"""Hands each layer's observer what the state says of it. A layer that fails does not stop the others."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kubestrata.apps.identity import has_moved
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.saved import saved_addresses
from kubestrata.backend.environment import owner
from kubestrata.backend.stored import StoredStack
from kubestrata.backups.shelf import Shelf
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import DriftReport, Finding
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.drift.applied import Applied
from kubestrata.drift.apps import Observer
from kubestrata.drift.from_python import made_by_python, with_python_objects
from kubestrata.drift.nodes import observe_certificates, observe_nodes
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig, read_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.runner.job import GENERATION_VARIABLE, last_record, last_variables
from kubestrata.spec.drift import not_ignored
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
        if not cluster:
            raise KubestrataError(
                f"nothing of {name} has been applied, so there is nothing to compare. Run `up` first."
            )
        require_no_restore(name, cluster)
        if self.spec.cluster.backup and (cluster_id := cluster.stack_outputs.get("cluster_id")):
            with self._layer("cluster") as found:
                found += Shelf.of(self.spec).findings(cluster_id)
        if any(each.startswith(("vm/", "machine/")) for each in cluster):
            with self._layer("machines") as found:
                from kubestrata.drift.machines import observe_machines

                found += observe_machines(self.spec, self._secrets(self.cluster_state), cluster)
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
        return self.spec.secrets(None if self.kubeconfig_file else state.secrets())

    def _kubeconfig(self, cluster: Snapshot) -> str:
        spec = self.spec
        if self.kubeconfig_file:
            return read_kubeconfig(self.kubeconfig_file, spec.root)
        source = spec.cluster.kubeconfig
        if source and (SECRET.fullmatch(source) or (spec.root / source).exists()):  # the published one may have expired
            return existing_kubeconfig(spec, self._secrets(self.cluster_state))
        return str(usable_kubeconfig(spec, self._secrets(self.cluster_state), cluster.stack_outputs))

    def _cluster(self, kube: Kube, kubeconfig: str, cluster: Snapshot) -> Iterator[Finding]:
        record = last_record(cluster)
        yield from observe_certificates(kubeconfig, renewable=bool(record) and not self.kubeconfig_file)
        if not record:
            return
        if last_variables(cluster).get(GENERATION_VARIABLE) not in (None, str(record.generation)):
            raise KubestrataError(f"the last `up` of {self.cluster_state.name} has not finished. Run it again.")
        yield from observe_nodes(kube, record.target)

    def _apps(self, live: LiveObjects, snapshot: Snapshot, sandbox: bool) -> list[Finding]:
        if not (record := AppsRecord.read(snapshot)).cluster:
            self.report.notes.append("No apps have been applied yet.")
            return []
        if has_moved(self.spec, record.cluster, live):
            raise KubestrataError(
                f"{live.kube.server} is another cluster than the one that the apps were put on. Run `up`."
            )
        own = saved_addresses(snapshot)
        applied = Applied.read(snapshot, live.identity)
        if applied.with_secrets and not self.kubeconfig_file:
            applied = Applied.read(self.apps_state.snapshot(decrypted=True) or snapshot, live.identity)
        applied, declared = applied.in_state(own), self.spec.declared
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
        known = {*in_file, *own, *made_by_python(snapshot)}
        seen = Observer.of(self.spec, live, with_python_objects(applied, snapshot), self._owner, known).look()
        self.report.errors += [f"apps: {error}" for error in seen.errors]
        return seen.findings

    @cached_property
    def _owner(self) -> str:
        return owner(self.cluster_state.project, self.spec)
