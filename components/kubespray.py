"""The record of an update, and the one command that carries it out."""

import hashlib
import json
from collections.abc import Mapping

import pulumi
from pulumi import dynamic
from pulumi_command import local

from kubestrata.base.secrets import IMPLICIT, variable
from kubestrata.lifecycle.record import ClusterRecord, Progress
from kubestrata.providers.sandbox import SandboxProvider
from kubestrata.runner import job
from kubestrata.runner.progress import ProgressFile
from stacks.context import Context

# `exec`, so that a cancel reaches the runner. The text is an input, so it names no path of this machine.
_SCRIPT = 'exec "${PULUMI_PYTHON_CMD:-python3}" -P -m kubestrata.runner'


class Sandbox(dynamic.Resource, module="kubestrata", name="Sandbox"):
    pass


def _stack_secrets(ctx: Context) -> list[str]:
    """Secrets from the environment reach the runner by inheritance, and are no input."""
    return sorted((ctx.spec.secret_keys("cluster") | set(IMPLICIT)) & ctx.secrets.stored.keys())


def _hashes(files: Mapping[str, str]) -> str:
    """One digest per kind of file, since a variable's size is limited and a cluster's is not."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for name, text in sorted(files.items()):
        kinds.setdefault("host_vars" if name.startswith("host_vars/") else name, []).append((name, text))
    return json.dumps({kind: hashlib.sha256(repr(texts).encode()).hexdigest()[:16] for kind, texts in kinds.items()})


def fingerprint(ctx: Context, files: Mapping[str, str]) -> str:
    digests = [(key, ctx.secrets.digest(key)) for key in _stack_secrets(ctx)]
    return hashlib.sha256(repr((_SCRIPT, _hashes(files), digests)).encode()).hexdigest()


class Kubespray(pulumi.ComponentResource):
    """There is no delete script and there are no triggers: no change of input can reset a cluster."""

    def __init__(
        self,
        ctx: Context,
        record: ClusterRecord,
        files: Mapping[str, str],
        host_keys: Mapping[str, pulumi.Output[str]],
        *,
        is_new: bool,
    ) -> None:
        super().__init__("kubestrata:cluster:Kubespray", "kubespray")
        child = pulumi.ResourceOptions(parent=self)
        stash = pulumi.Stash(job.RECORD, input=record.encode(), opts=child)

        def saved(cluster_id: str) -> str:
            if is_new and not pulumi.runtime.is_dry_run():
                ProgressFile(ctx.project, record).write(Progress())
            return cluster_id

        if record.target.sandbox:
            ctx.resources["sandbox/data"] = Sandbox(SandboxProvider(), "sandbox/data", {"cluster_id": stash.id}, child)
        environment: dict[str, pulumi.Input[str]] = {
            job.GENERATION_VARIABLE: str(record.generation),
            job.CLUSTER_ID_VARIABLE: stash.id.apply(saved),
            "KUBESTRATA_FILES": _hashes(files),
            **{variable(key): ctx.secret(key) for key in _stack_secrets(ctx)},
        }
        keys = pulumi.Output.json_dumps(dict(sorted(host_keys.items())))
        command = local.Command(
            job.COMMAND,
            create=_SCRIPT,
            stdin=pulumi.Output.concat(keys, "\n", record.encode()),
            environment=environment,
            logging=local.Logging.STDERR,
            add_previous_output_in_env=False,
            # After every VM and file. The engine deletes only once all updates succeeded, so a node leaves first.
            opts=pulumi.ResourceOptions(
                parent=self, depends_on=list(ctx.resources.values()), additional_secret_outputs=["stdout", "stderr"]
            ),
        )
        ctx.resources[job.COMMAND] = command
        self.result = command.stdout.apply(json.loads)
        self.register_outputs({})
