"""The cloud images that Proxmox downloads."""

import pulumi
from pulumi_proxmoxve import download

from kubestrata.components.place import Place
from kubestrata.proxmox.sources import Download
from kubestrata.spec.vms.keys import Image
from kubestrata.updates.situation import Situation


class Images:
    """Downloads an image where a new VM needs it, and keeps it for as long as the cluster file names it."""

    def __init__(
        self,
        ctx: Situation,
        place: Place,
        provider: pulumi.ProviderResource,
        made: dict[str, pulumi.Resource],
    ) -> None:
        self._cluster, self._place, self._made = ctx.spec.original_name, place, made
        self._options = pulumi.ResourceOptions(
            parent=place.component, provider=provider, ignore_changes=["url", "fileName"]
        )
        self._files: dict[str, dict[str, download.File]] = {}
        declared = {_file_key(node.vm.image): node.vm.image for node in ctx.spec.nodes if node.vm and node.vm.image}
        for host, _, key in (each.partition("/") for each in ctx.saved.of_kind("image")):
            if key in declared:
                self._declare(declared[key], host)

    def volume(self, source: Download, host: str) -> pulumi.Output[str]:
        copies = self._files.get(_file_key(source.image), {})
        usable = [file for there, file in copies.items() if source.shared or there == host]
        return (usable[0] if usable else self._declare(source.image, host)).id

    def _declare(self, image: Image, host: str) -> download.File:
        address = f"image/{host}/{_file_key(image)}"
        # Proxmox takes the format from the name, and the usual .img of a cloud image is qcow2.
        suffix = next((known for known in ("raw", "vmdk") if image.url.endswith(f".{known}")), "qcow2")
        file = download.File(
            self._place.name(address),
            node_name=host,
            datastore_id=image.storage,
            content_type="import",
            url=image.url,
            checksum=image.sha256,
            checksum_algorithm="sha256",
            file_name=f"kubestrata-{self._cluster}-{image.sha256[:12]}.{suffix}",
            overwrite=False,
            overwrite_unmanaged=True,  # a file of this name that the state lacks was left by a killed run
            upload_timeout=3600,
            opts=self._options,
        )
        self._files.setdefault(_file_key(image), {})[host] = file
        self._made[address] = file
        return file


def _file_key(image: Image) -> str:
    return f"{image.storage}/{image.sha256[:12]}"
