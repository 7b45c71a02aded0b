"""Storages, downloads and the files on them."""

import pytest

from tests.proxmox.conformance.client import TASK, denied, refused


def test_a_storage_is_listed_with_its_content_and_room_to_a_token_that_may_use_it(scratch, place):
    local, shared = place.local_storage, place.shared_storage
    token = scratch.token({f"/storage/{local}": "Datastore.Audit", f"/storage/{shared}": "Datastore.AllocateSpace"})
    rows = {row["storage"]: row for row in token.get(f"/nodes/{scratch.host}/storage")}
    assert {name: (row["shared"], row["active"]) for name, row in rows.items()} == {local: (0, 1), shared: (1, 1)}
    for row in (rows[local], token.get(f"{scratch.storage(local)}/status")):
        assert ("images" in row["content"].split(","), 0 < row["avail"] <= row["total"]) == (True, True)
        assert row["type"] == rows[local]["type"]


def test_snippets_are_listed_only_with_the_right_to_allocate(scratch, place):
    storage = place.snippet.partition(":")[0]
    token = scratch.token({f"/storage/{storage}": "Datastore.Audit Datastore.AllocateSpace"})
    assert scratch.volumes(storage, "snippets", token) == []
    scratch.grant(token, f"/storage/{storage}", "Datastore.Allocate")
    assert place.snippet in scratch.volumes(storage, "snippets", token)


def test_a_download_needs_the_storage_and_the_hosts_network(scratch, place):
    storage, token = f"/storage/{place.file_storage}", scratch.token()
    with denied(storage, "Datastore.AllocateTemplate"):
        scratch.image(token)
    scratch.grant(token, storage, "Datastore.AllocateTemplate")
    with refused(403, "Permission check failed"):
        scratch.image(token)
    scratch.grant(token, f"/nodes/{scratch.host}", "Sys.AccessNetwork")
    assert scratch.image(token) in scratch.volumes(place.file_storage, "import")


def test_a_host_tells_the_size_of_what_it_would_download(scratch, root, place):
    token, path = scratch.token(), f"/nodes/{scratch.host}/query-url-metadata"
    with refused(403, "Permission check failed"):
        token.get(path, url=place.image_url, verify_certificates=1)
    scratch.grant(token, f"/nodes/{scratch.host}", "Sys.AccessNetwork")
    size = token.get(path, url=place.image_url, verify_certificates=1)["size"]
    volume = scratch.image()
    rows = root.get(f"{scratch.storage(place.file_storage)}/content", content="import")
    assert [(row["size"], row["format"]) for row in rows if row["volid"] == volume] == [(size, "qcow2")]
    with refused(500, "invalid server response: '404"):
        token.get(path, url=f"{place.image_url}.missing", verify_certificates=1)


def test_a_wrong_checksum_leaves_no_file(scratch, place):
    with refused(TASK, f"checksum mismatch: got '{place.image_sha256}' != expect '{'0' * 64}'"):
        scratch.image(checksum="0" * 64)
    assert [volume for volume in scratch.volumes(place.file_storage, "import") if scratch.prefix in volume] == []


def test_a_second_download_is_accepted_only_if_the_file_has_its_checksum(scratch):
    name = scratch.image().rpartition("/")[2]
    scratch.image(name=name)
    with refused(TASK, "checksum mismatch"):
        scratch.image(name=name, checksum="0" * 64)


@pytest.mark.parametrize("ending", ["img", "qcow2.xz"])
def test_an_image_must_be_named_after_its_format(scratch, ending):
    with refused(400, "filename: invalid filename or wrong extension"):
        scratch.image(name=f"{scratch.name()}.{ending}")


def test_removing_an_image_needs_the_right_to_allocate(scratch, place):
    volume, storage = scratch.image(), f"/storage/{place.file_storage}"
    token = scratch.token({storage: "Datastore.Audit Datastore.AllocateTemplate"})
    path = f"{scratch.storage(place.file_storage)}/content/{volume}"
    assert volume in scratch.volumes(place.file_storage, "import", token)
    with denied(storage, "Datastore.Allocate"):
        token.delete(path)
    scratch.grant(token, storage, "Datastore.Allocate")
    token.delete(path)
    assert volume not in scratch.volumes(place.file_storage, "import")
