"""Takes a backup of a live cluster."""

import contextlib
import datetime
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from kubestrata import __version__
from kubestrata.backend.environment import project_settings
from kubestrata.backend.renaming import renamed
from kubestrata.backend.stored import NoSuchStack, StoredStack
from kubestrata.backups import archive, passphrases
from kubestrata.backups.archive import About, Backup
from kubestrata.backups.shelf import Shelf, local_folder
from kubestrata.base.channel import running_engine
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.state import Snapshot
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.runner import etcd, keys
from kubestrata.runner.job import OWNER_VARIABLE, last_outputs
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.shell import RootShell
from kubestrata.sandbox import data
from kubestrata.sandbox.plane import ControlPlane
from kubestrata.spec.load import LAYERS, load


def _owning_project() -> str:
    """Empty in a project with cluster files."""
    return os.environ.get(OWNER_VARIABLE, "").rpartition("/")[0]


def stack_files(live: LiveCluster, variables: Mapping[str, str]) -> dict[str, bytes]:
    """Both stacks' state and settings, under the cluster's original name. Decrypting also proves the passphrase."""
    project, original, files = live.playbooks.project, live.record.cluster, {}
    for layer in LAYERS:
        stack = StoredStack(project, f"{project.current_name(original)}-{layer}", variables)
        with contextlib.suppress(NoSuchStack):
            state = renamed(stack.exported(decrypted=True), stack.cluster, original)
            files[f"state/{original}-{layer}.json"] = json.dumps(state).encode()
            if stack.settings_file.exists():
                files[f"settings/Pulumi.{original}-{layer}.yaml"] = stack.settings_file.read_bytes()
    return files


@dataclass
class Taker:
    live: LiveCluster
    state: ClusterState
    members: Sequence[Member]
    stacks: Mapping[str, bytes]
    passphrase: passphrases.Passphrase
    source: Member | None = None
    """The etcd member to take it from. Without one, it is the first that has a quorum."""
    spare_keys: Mapping[str, bytes] = field(default_factory=dict)

    def take(self) -> Backup:
        """Writes the backup into the run's own folder, and reads all of it back."""
        live, file = self.live, self.live.playbooks.folder / "backup.zip"
        cluster = Snapshot.of(json.loads(self.stacks.get(f"state/{live.record.cluster}-cluster.json", "{}")))
        taken = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        with self._parts() as (status, found, snapshot):
            authority = found.get(keys.AUTHORITY) or found[data.AUTHORITY]
            versions = {"Kubernetes": self.state.version, "kubespray": self.state.release, "etcd": status["version"]}
            about = About(
                project=_owning_project() or str(project_settings(live.playbooks.project)["name"]),
                cluster=live.record.cluster,
                cluster_id=last_outputs(cluster).get("cluster_id") or hashlib.sha256(authority).hexdigest()[:32],
                taken=taken,
                versions={name: version for name, version in versions.items() if version} | {"kubestrata": __version__},
                revision=status["header"]["revision"],
                state=self.state,
            )
            files = {f"keys/{name}": content for name, content in found.items()} | dict(self.stacks)
            archive.write(file, self.passphrase.text, about, files, snapshot)
        return archive.read(file, [self.passphrase.text], "the backup that was just taken")

    @contextlib.contextmanager
    def _parts(self) -> Iterator[tuple[Any, dict[str, bytes], IO[bytes]]]:
        """Yields etcd's status, the keys, and the snapshot."""
        if self.state.sandbox:
            plane = ControlPlane.of(self.live.job.cluster_id)
            if not (plane.folder / "etcd").is_dir():
                raise Unreachable(f"the sandbox's data is not on this machine. It would be in {plane.folder}.")
            status = data.status(plane)
            with data.snapshot(plane, self.live.playbooks.folder) as snapshot:
                yield status, data.keys_of(plane), snapshot
            return
        member, status = self._giver
        found = dict(self.spare_keys) | keys.read(self._shell, sorted(self.members, key=lambda each: each != member))
        if missing := keys.missing(self._shell, found):
            raise Unreachable(f"no control node gave {listed(missing)}, so no backup could rebuild this cluster.")
        with etcd.snapshot(self._shell, member) as snapshot:
            yield status, found, snapshot

    @cached_property
    def _shell(self) -> RootShell:
        return RootShell.of(self.live)

    @cached_property
    def _giver(self) -> tuple[Member, Any]:
        reasons, script = "", etcd.STATUS if self.source else f"{etcd.MEMBERS} >/dev/null; {etcd.STATUS}"
        for member in [self.source] if self.source else (each for each in self.members if each.is_etcd):
            try:
                return member, json.loads(self._shell.run(member, script))[0]["Status"]
            except KubestrataError as error:
                reasons += f"\n  {error}"
        raise Unreachable(f"no etcd member has a quorum, so no backup was taken. See `kubestrata restore`.{reasons}")

    def tidy_up(self, copy: Path | None = None) -> None:
        """Removes the plain snapshot that 0.1.0 left on the etcd machine, and leaves `copy` there."""
        if self.state.sandbox:
            return
        member = self._giver[0]
        script = f"cd {self._shell.place(member, 'kubestrata_backup_dir')}; rm -f latest.db"
        if not copy:
            self._shell.run(member, script)
            return
        script += "; umask 077; cat > latest.part; mv latest.part latest.zip"
        with self._shell.opened(member, script) as (into, _), into, copy.open("rb") as source:
            shutil.copyfileobj(source, into)

    @property
    def reminder(self) -> str:
        if not (file := self.passphrase.generated_in):
            return ""
        return f"It opens only with the generated passphrase in {file}. Keep a copy of that somewhere else."


def before_an_upgrade(live: LiveCluster, members: Sequence[Member]) -> str:
    """Returns what to tell. With no store declared, a copy stays on the etcd machine, in case this one is a CI job."""
    project, name, engine = live.playbooks.project, live.record.cluster, running_engine()
    spec = None if _owning_project() else load(project, project.current_name(name))
    shelf = Shelf.of(spec) if spec else Shelf(local_folder(project, name), name, None)
    is_local = not (shelf.policy and shelf.policy.to)
    passphrase, lacks = passphrases.for_writing(project, may_generate=is_local), ""
    try:
        path = [*([str(Path(engine.exe()).parent)] if engine else []), os.environ["PATH"]]
        stacks = {} if _owning_project() else stack_files(live, {"PATH": os.pathsep.join(path)})
    except KubestrataError as error:  # such as under plain `pulumi`, which asked for the passphrase itself
        stacks, lacks = {}, f"It lacks the state: {error}"
    taker = Taker(live, live.record.baseline, members, stacks, passphrase)
    backup = taker.take()
    assert backup.about
    where = shelf.add(backup.file, backup.about.cluster_id, backup.about.taken)
    taker.tidy_up(backup.file if is_local else None)
    return " ".join(filter(None, [f"the backup is {where}.", taker.reminder, lacks]))
