"""The stack `<name>-apps`."""

import json
import os
from pathlib import Path

import pulumi

from components.adoption import stand_ins, take_fields
from components.guards import Guards
from components.objects import Objects
from components.releases import Releases, fetch_charts
from kubestrata.apps import EMPTY_VARIABLE, QUIET_VARIABLE
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.ownership import Ownership
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import CLI_PID_VARIABLE, tell_cli
from kubestrata.base.errors import Refused
from kubestrata.drift.adoption import settle_adoptions
from kubestrata.drift.from_python import made_by_python
from kubestrata.kube.client import Kube
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.model import address_of
from kubestrata.spec.declare.section import declare
from kubestrata.updates.repairs import Drift
from stacks.connection import connect, kubernetes_provider
from stacks.context import Context
from stacks.ending import verify_after
from stacks.extensions import run_extensions
from stacks.saved import Saved, saved_resources


def build(ctx: Context) -> None:
    connection = connect(ctx)
    saved = saved_resources()
    survey = _survey(ctx, LiveObjects(Kube(connection.kubeconfig)), saved)
    declared = survey.declared
    charts = fetch_charts(ctx, survey)
    tell_cli(notes=survey.notes, adopted=survey.adopted)

    kept = [address for address, release in declared.releases.items() if release.settings.install_only]
    record = AppsRecord(survey.live.identity, sorted(declared.releases), sorted(kept))
    ctx.kubeconfig = pulumi.Output.secret(connection.kubeconfig)
    ctx.provider = kubernetes_provider(ctx.kubeconfig, record.cluster, pulumi.Stash("record", input=record.as_saved()))
    from_python = (
        each.outputs for name, each in saved.items() if each.type.startswith("kubernetes:") and "/" not in name
    )
    inputs = Inputs(survey.ownership.owner, connection.sandbox, ctx.secrets.require)
    drift = Drift(ctx, survey, saved, inputs, set(made_by_python(from_python)))
    drift.announce()
    guards = Guards(survey)
    objects = Objects(ctx, survey, saved, guards, sandbox=connection.sandbox, drift=drift)
    releases = Releases(ctx, survey, charts, sandbox=connection.sandbox)
    passed_over = _quiet() if not survey.apps.python else set()  # the user's Python may ask for any resource
    for address, needs in declared.needs.items():
        if address in passed_over:
            continue
        after = [ctx.resources[other] for other in sorted(needs) if other in ctx.resources]
        item = declared.objects.get(address)
        ctx.resources[address] = objects.add(item, after) if item else releases.add(declared.releases[address], after)

    guards.cover_extensions(ctx.provider)
    run_extensions(ctx, survey.apps.python)
    recorded = drift.record(objects, ctx.resources.values())
    verify_after(ctx.resources.values(), survey, recorded, take_fields(survey, ctx.resources))


def _quiet() -> set[str]:
    file = os.environ.get(QUIET_VARIABLE) if pulumi.runtime.is_dry_run() else None
    return set(json.loads(Path(file).read_text())) if file else set()


def _survey(ctx: Context, live: LiveObjects, saved: Saved) -> AppsSurvey:
    """Raises every refusal, before anything is registered."""
    spec = ctx.spec
    record = AppsRecord.read(saved["record"].outputs.get("input") if "record" in saved else None)
    if record.describes_another(live.identity):
        raise Refused(
            f"the state of {spec.stack('apps')} describes another cluster than the one at {live.kube.server}. "
            f"If it was rebuilt, `kubestrata up {spec.name}` drops that state and installs everything again."
        )
    # Tied to the process that asked, so that a variable left in a shell deletes nothing.
    emptying = os.environ.get(EMPTY_VARIABLE, "no") == os.environ.get(CLI_PID_VARIABLE)
    apps = Apps(allow_delete=spec.apps.allow_delete) if emptying else spec.apps
    for key in () if emptying else sorted(spec.secret_keys("apps")):
        ctx.secrets.require(key)
    own = {name: each for name, each in saved.items() if each.type.startswith("kubernetes:")}
    addresses = {name for name in own if "/" in name} | stand_ins(saved)
    others = (each for name, each in own.items() if name not in addresses and not each.type.endswith("Patch"))
    from_python = {address_of(each.outputs) for each in others if "metadata" in each.outputs}
    ownership = Ownership(f"{pulumi.get_project()}/{spec.name}", apps.adopt)
    survey = AppsSurvey(live, apps, declare(apps, spec.root, spec.scope), addresses, record, ownership, from_python)
    survey.stand_ins = stand_ins(saved)
    survey.run()
    settle_adoptions(ctx.project, spec, ctx.secrets, survey)
    return survey
