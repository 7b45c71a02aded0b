"""The cloud images that Proxmox downloads."""

import pulumi
from pulumi_proxmoxve import download

from kubestrata.proxmox.sources import Download
from kubestrata.spec.vms.keys import Image
from stacks.context import Context
from stacks.saved import Saved


class Images:
    """A file is fetched where a new VM needs it, and stays for as long as the cluster's file names it."""

    def __init__(self, ctx: Context, saved: Saved, parent: pulumi.Resource) -> None:
        self._ctx = ctx
        self._parent = parent
        self._files: dict[str, dict[str, download.File]] = {}
        declared = {_file_key(node.vm.image): node.vm.image for node in ctx.spec.nodes if node.vm and node.vm.image}
        for address in saved:
            kind, _, rest = address.partition("/")
            host, _, key = rest.partition("/")
            if kind == "image" and key in declared:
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
            address,
            node_name=host,
            datastore_id=image.storage,
            content_type="import",
            url=image.url,
            checksum=image.sha256,
            checksum_algorithm="sha256",
            file_name=f"kubestrata-{self._ctx.spec.name}-{image.sha256[:12]}.{suffix}",
            overwrite=False,
            overwrite_unmanaged=True,  # a file of this name outside state is what a killed run left
            upload_timeout=3600,
            opts=pulumi.ResourceOptions(
                parent=self._parent, provider=self._ctx.provider, ignore_changes=["url", "fileName"]
            ),
        )
        self._files.setdefault(_file_key(image), {})[host] = file
        self._ctx.resources[address] = file
        return file


def _file_key(image: Image) -> str:
    return f"{image.storage}/{image.sha256[:12]}"
