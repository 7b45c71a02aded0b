"""The look at Proxmox that comes before any resource is declared."""

import os

import pulumi

from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import ProxmoxConnection, trust_variables
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.saved import recall
from kubestrata.proxmox.survey import Surveyor, VmSurvey
from stacks.context import Context
from stacks.saved import Saved


def open_api(ctx: Context) -> ProxmoxApi:
    assert ctx.spec.cluster.proxmox
    return ProxmoxApi(ProxmoxConnection.of(ctx.spec.cluster.proxmox), ctx.secrets, ctx.spec.root)


def inspect(ctx: Context, saved: Saved) -> VmSurvey:
    if any(name not in os.environ for name in trust_variables(ctx.spec)):
        raise KubestrataError('the provider cannot find proxmox.ca_file. Run eval "$(kubestrata env)" first.')
    memory = recall({name: resource.outputs for name, resource in saved.items()})
    with open_api(ctx) as api:
        surveyor = Surveyor(Datacenter(api), ctx.spec.cluster, memory, pulumi.log.warn, ctx.spec.drift.ignore)
        survey = surveyor.survey(ctx.spec.nodes)
    if survey.refusals:
        raise Refused(*survey.refusals)
    for warning in survey.warnings:
        pulumi.log.warn(warning)
    return survey
