"""Checks the Proxmox API and its certificate, the token's privileges, and everything that the VMs refer to."""

import datetime
from collections.abc import Iterable, Iterator, Sequence

from cryptography import x509

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.doctor.capacity import check_capacity
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.privileges import missing_grants
from kubestrata.proxmox.saved import SavedVms
from kubestrata.proxmox.seed import upgrades_unasked
from kubestrata.proxmox.sources import Clone
from kubestrata.proxmox.survey import Surveyor, VmSurvey
from kubestrata.spec.load import Spec
from kubestrata.spec.vms.keys import Vm
from kubestrata.spec.vms.setting import options

_OLDEST = (8, 4)
_EXPIRY_WARNING = datetime.timedelta(days=30)


def check_proxmox(spec: Spec, secrets: Secrets, memory: SavedVms) -> Iterator[Diagnosis]:
    if not (proxmox := spec.cluster.proxmox):
        return
    try:
        with ProxmoxApi.of(spec, secrets) as api:
            yield _check_version(api)
            yield _check_certificate(api, insecure=proxmox.insecure)
            datacenter = Datacenter(api)
            survey = Surveyor(datacenter, spec.cluster, memory, say, spec.drift.ignore).survey(spec.nodes)
            vms = [node.vm for node in survey.nodes if node.vm]
            yield from _check_privileges(datacenter, vms, survey)
            yield from _report(survey)
            yield from dict.fromkeys(finding for vm in vms for finding in _check_references(datacenter, vm))
            yield from dict.fromkeys(_check_snippets(datacenter, survey.machines.values()))
            yield from check_capacity(datacenter, survey.machines.values())
    except KubestrataError as error:
        yield Diagnosis("FAIL", "api", str(error))


def _check_version(api: ProxmoxApi) -> Diagnosis:
    about = api.get("/version")
    text = f"Proxmox VE {about['version']} at {api.endpoint}, as {api.token_id}"
    if tuple(map(int, about["release"].split(".")[:2])) < _OLDEST:
        return Diagnosis("FAIL", "api", f"{text}. Upgrade it to {_OLDEST[0]}.{_OLDEST[1]} or newer.")
    return Diagnosis("ok", "api", text)


def _check_certificate(api: ProxmoxApi, *, insecure: bool) -> Diagnosis:
    der = api.certificate()
    if insecure or not der:
        return Diagnosis("warn", "certificate", "not checked, so anyone on the way can take the token. Use ca_file.")
    end = x509.load_der_x509_certificate(der).not_valid_after_utc
    if end - datetime.datetime.now(datetime.UTC) < _EXPIRY_WARNING:
        return Diagnosis("warn", "certificate", f"expires on {end:%Y-%m-%d}. Renew it.")
    return Diagnosis("ok", "certificate", f"trusted, and valid until {end:%Y-%m-%d}")


def _check_privileges(datacenter: Datacenter, vms: Sequence[Vm], survey: VmSurvey) -> Iterator[Diagnosis]:
    missing = missing_grants(datacenter, vms, survey.machines.values())
    for grant, privileges in missing.items():
        yield Diagnosis("FAIL", "privileges", grant.complaint(privileges), grant.command(datacenter.api.token_id))
    if not missing:
        yield Diagnosis("ok", "privileges", "the token has all that these VMs need")


def _report(survey: VmSurvey) -> Iterator[Diagnosis]:
    yield from (Diagnosis("FAIL", "vms", reason) for reason in survey.refusals)
    yield from (Diagnosis("warn", "vms", warning) for warning in survey.warnings)
    machines = survey.machines.values()
    for machine in (each for each in machines if upgrades_unasked(each) and not each.renews_seed):
        text = (
            f"{machine.node.name} upgrades all its packages when cloud-init runs again, as after a change of its "
            "host's DNS. To switch that off, which itself runs cloud-init again at the next start:"
        )
        yield Diagnosis("warn", "cloud-init", text, f"qm set {machine.vm.id} --ciupgrade 0")
    templates = {machine.source.template.guest for machine in machines if isinstance(machine.source, Clone)}
    for guest in sorted(templates, key=lambda guest: guest.id):
        yield Diagnosis("ok", "template", f"{guest.name} is {guest.id} on {guest.host}")
    if free := [str(machine.vm.id) for machine in machines if machine.fate is Fate.CREATE]:
        yield Diagnosis("ok", "ids", f"free: {', '.join(free)}")


def _check_references(datacenter: Datacenter, vm: Vm) -> Iterator[Diagnosis]:
    host = vm.host
    if not host or not datacenter.is_online(host):
        return
    bridges = datacenter.bridges(host)
    for nic in vm.network_devices:
        if nic.bridge in bridges:
            yield Diagnosis("ok", "bridge", f"{nic.bridge} is on {host}")
        else:
            known = ", ".join(sorted(bridges)) or "none"
            yield Diagnosis("FAIL", "bridge", f"{host} has no {nic.bridge} that the token may use. It has: {known}.")
    if vm.pool and vm.pool not in (pool["poolid"] for pool in datacenter.ask("/pools")):
        text = f"there is no resource pool {vm.pool} that the token may see. To make it:"
        yield Diagnosis("FAIL", "pool", text, f"pvesh create /pools --poolid {vm.pool}")
    for device in vm.pci.values():
        places = [row["map"] for row in datacenter.ask("/cluster/mapping/pci") if row["id"] == device.mapping]
        if not any(options(entry, "").get("node") == host for entries in places for entry in entries):
            yield Diagnosis(
                "FAIL", "pci", f"{device.mapping} maps no device on {host}. Add one under Resource Mappings."
            )


def _check_snippets(datacenter: Datacenter, machines: Iterable[Machine]) -> Iterator[Diagnosis]:
    """Proxmox reads a VM's snippets at each start, and lists them only for a token that may delete any volume there."""
    for machine in machines:
        host, found = machine.host, machine.basis.snippets.values() if machine.basis else ()
        seed = machine.vm.extra.get("initialization") or {}
        named = [machine.vm.vendor_data, *(value for key, value in seed.items() if key.endswith("_data_file_id"))]
        for volume in found if machine.staying or not any(named) else filter(None, named):
            storage = volume.partition(":")[0]
            if "Datastore.Allocate" not in datacenter.privileges(f"/storage/{storage}"):
                text = f"{volume} is not checked, which would take Datastore.Allocate. No VM starts without it."
                yield Diagnosis("ok", "snippet", text)
                continue
            path = f"/nodes/{host}/storage/{storage}/content"
            files = datacenter.ask(path, content="snippets") if storage in datacenter.storages(host) else []
            if volume not in (file["volid"] for file in files):
                text = f"{host} has no {volume}, and no VM that names it starts there. Put the file in place."
                yield Diagnosis("warn" if machine.staying else "FAIL", "snippet", text)
