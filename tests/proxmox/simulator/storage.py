"""The routes about storages, their volumes and downloads."""

from tests.proxmox.simulator import config
from tests.proxmox.simulator.model import Failure, invalid
from tests.proxmox.simulator.rights import require_volume
from tests.proxmox.simulator.routing import may, require, route

STORAGE = "/nodes/{node}/storage/{storage}"
_SEE_STORAGE = "Datastore.Audit|Datastore.AllocateSpace"


@route("GET", "/nodes/{node}/storage")
def storages(pve, node):
    visible = (name for name in pve.storages_on(node) if may(pve, f"/storage/{name}", _SEE_STORAGE))
    return [{"storage": name, **storage_status(pve, node, name)} for name in visible]


def _volumes(pve, node, storage):
    holder = pve.storage(storage, node)
    disks = {
        drive["file"]: config.size_bytes(drive.get("size", "4M"))
        for guest in pve.guests.values()
        for drive in config.drives(guest.upcoming).values()
        if drive["file"].startswith(f"{storage}:") and holder.place(guest.host) == holder.place(node)
    }
    files = holder.files | {key: len(text) for key, text in holder.snippets.items()}
    return disks | {volume: size for (place, volume), size in files.items() if place == holder.place(node)}


@route("GET", f"{STORAGE}/status")
def storage_status(pve, node, storage):
    require(pve, f"/storage/{storage}", _SEE_STORAGE)
    holder, used = pve.storage(storage, node), sum(_volumes(pve, node, storage).values())
    space = {"total": holder.size, "used": used, "avail": max(holder.size - used, 0)}
    return {"type": holder.kind, "content": holder.content, "shared": int(holder.shared), "active": 1, **space}


@route("GET", f"{STORAGE}/content")
def list_content(pve, node, storage, content):
    require(pve, f"/storage/{storage}", _SEE_STORAGE)
    return [
        {"volid": volume, "size": size, "format": volume.rpartition(".")[2] if "." in volume else "raw"}
        for volume, size in _volumes(pve, node, storage).items()
        if (f":{content}/" in volume if "/" in volume else content == "images") and _is_shown(pve, volume)
    ]


def _with_storage(storage, volume):
    return volume if ":" in volume else f"{storage}:{volume}"


def _is_shown(pve, volume):
    try:
        require_volume(pve, volume)
    except Failure:
        return False
    return True


@route("GET", f"{STORAGE}/content/{{volume}}")
def read_volume(pve, node, storage, volume):
    volume = _with_storage(storage, volume)
    require_volume(pve, volume)
    if volume not in _volumes(pve, node, storage):
        raise Failure(f"volume '{volume}' does not exist")
    return {"format": "raw", "size": _volumes(pve, node, storage)[volume], "used": 0, "path": "/dev/null"}


@route("DELETE", f"{STORAGE}/content/{{volume}}")
def delete_volume(pve, node, storage, volume):
    require(pve, f"/storage/{storage}", "Datastore.Allocate")
    holder = pve.storage(storage, node)
    key = holder.place(node), _with_storage(storage, volume)
    return pve.start_task(node, "imgdel", storage, lambda: holder.files.pop(key))


def _require_network(pve, node):
    if not (may(pve, "/", "Sys.Audit") and may(pve, "/", "Sys.Modify")):
        require(pve, f"/nodes/{node}", "Sys.AccessNetwork")


@route("GET", "/nodes/{node}/query-url-metadata")
def url_metadata(pve, node, url, verify_certificates):
    _require_network(pve, node)
    if url not in pve.urls:
        raise Failure("invalid server response: '404 Not Found'")
    return {"filename": url.rpartition("/")[2], "size": pve.urls[url][1], "mimetype": "application/octet-stream"}


@route("POST", f"{STORAGE}/download-url")
def download(pve, node, storage, url, content, filename, checksum, checksum_algorithm, verify_certificates):
    require(pve, f"/storage/{storage}", "Datastore.AllocateTemplate")
    _require_network(pve, node)
    holder = pve.storage(storage, node, content)
    if not filename.endswith((".qcow2", ".raw", ".vmdk", ".ova")):
        raise invalid("filename", "invalid filename or wrong extension")
    key = holder.place(node), f"{storage}:{content}/{filename}"

    def finish():
        if (checksum_algorithm, checksum) != ("sha256", pve.urls[url][0]):
            raise Failure(f"checksum mismatch: got '{pve.urls[url][0]}' != expect '{checksum}'")
        holder.files[key] = pve.urls[url][1]

    return pve.start_task(node, "download", filename, finish)
