"""The record of an update, and the one command that carries it out."""

import json
from collections.abc import Iterable, Mapping

import pulumi
from pulumi import dynamic
from pulumi_command import local

from kubestrata.base.secrets import variable
from kubestrata.components.place import Place
from kubestrata.lifecycle.record import Progress
from kubestrata.providers.sandbox import SandboxProvider
from kubestrata.runner import job
from kubestrata.runner.job import ProgressFile
from kubestrata.updates import command
from kubestrata.updates.cluster import Decision
from kubestrata.updates.situation import Situation


class Sandbox(dynamic.Resource, module="kubestrata", name="Sandbox"):
    pass


class KubesprayRun:
    """Runs kubespray. It has no delete script and no triggers, so no change of input can reset a cluster."""

    def __init__(
        self,
        place: Place,
        ctx: Situation,
        decision: Decision,
        owner: str,
        keys: Mapping[str, pulumi.Input[str]],
        after: Iterable[pulumi.Resource],
        gate: pulumi.ResourceHook | None,
    ) -> None:
        """`keys` are the pinned host keys. A destroy deletes the command first, so `gate` stops it in time."""
        self.resources: dict[str, pulumi.Resource] = {}
        record, child = decision.record, pulumi.ResourceOptions(parent=place.component)
        stash = place.stash(job.RECORD, record.encode(), child)

        def saved(cluster_id: str) -> str:
            if decision.is_new and not ctx.is_preview:
                ProgressFile(ctx.project, record).write(Progress())
            return cluster_id

        if record.target.sandbox:
            inputs = {"cluster_id": stash.id}
            self.resources["sandbox/data"] = Sandbox(SandboxProvider(), place.name("sandbox/data"), inputs, child)
        environment: dict[str, pulumi.Input[str]] = {
            job.GENERATION_VARIABLE: str(record.generation),
            job.CLUSTER_ID_VARIABLE: stash.id.apply(saved),
            "KUBESTRATA_FILES": command.hashes(decision.files),
            **{variable(key): pulumi.Output.secret(ctx.secrets.require(key)) for key in command.stored_secrets(ctx)},
            **({job.OWNER_VARIABLE: owner} if place.prefix else {}),
        }
        run = local.Command(
            place.name(job.COMMAND),
            create=command.script(ctx, is_new=decision.is_new),
            stdin=pulumi.Output.concat(pulumi.Output.json_dumps(dict(sorted(keys.items()))), "\n", record.encode()),
            environment=environment,
            logging=local.Logging.STDERR,
            add_previous_output_in_env=False,
            # Runs after all VMs and files. Deletions follow all successful updates, so a node leaves before its VM.
            opts=pulumi.ResourceOptions(
                parent=place.component,
                depends_on=[*after, *self.resources.values()],
                additional_secret_outputs=["stdout", "stderr"],
                hooks=pulumi.ResourceHookBinding(before_delete=[gate]) if gate else None,
            ),
        )
        self.resources[job.COMMAND] = run
        self.result = run.stdout.apply(json.loads)
