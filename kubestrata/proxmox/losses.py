"""The gate of the cluster stack: a VM with a data disk goes only by consent."""

from collections.abc import Iterator, Mapping

from kubestrata.base.data import listed
from kubestrata.proxmox.guests import Disk, LiveVm
from kubestrata.proxmox.saved import SavedVms
from kubestrata.spec.cluster import Cluster


def data_disks(live: LiveVm, boot: str | None) -> list[str]:
    """The disks other than the boot disk that Proxmox deletes with the VM, detached ones included."""
    detached = {key: Disk("", 0, {"file": str(file)}) for key, file in live.config.items() if key.startswith("unused")}
    own = (slot for slot, disk in (live.disks | detached).items() if slot != boot and disk.belongs_to(live.guest.id))
    return [f"{slot} ({live.disks[slot].gib}Gi)" if slot in live.disks else slot for slot in own]


def refusals(going: Mapping[str, LiveVm], memory: SavedVms, cluster: Cluster) -> Iterator[str]:
    """`going` are the VMs that would be deleted or replaced, by node."""
    for name, live in going.items():
        # Without a record, the VM never became more than a bare clone.
        record = memory.records.get(name)
        if record and f"vm/{name}" not in cluster.allow_delete and (disks := data_disks(live, record.boot)):
            yield (
                f"vm/{name} would be deleted with its data on {listed(disks)}. Keep the node as it was, or consent "
                f"to the loss with `cluster.allow_delete: [vm/{name}]`."
            )
