"""Which backups count and which go, in a folder and on a real S3 server."""

import datetime
import zipfile

import pytest

from kubestrata.backups.shelf import Shelf
from kubestrata.backups.stores import Folder, store_at
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.cluster import BackupPolicy

OURS, EARLIER = "a" * 32, "b" * 32


@pytest.fixture(params=["folder", "bucket"])
def shelf(request, tmp_path, monkeypatch):
    place = "kept here"
    if request.param == "bucket":
        s3 = request.getfixturevalue("s3")
        place = s3.backend(tmp_path.name)
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
    return Shelf(store_at(place, tmp_path), "lab", BackupPolicy.model_validate({"every": "1d", "keep": 2}))


@pytest.fixture
def add(shelf, tmp_path):
    def add(hours_ago, cluster_id=OURS, *, is_cut_short=False):
        with zipfile.ZipFile(file := tmp_path / "made.zip", "w") as made:
            made.writestr("x", "x")
        file.write_bytes(file.read_bytes()[: -5 if is_cut_short else None])
        taken = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=hours_ago)
        return shelf.add(file, cluster_id, taken).rpartition("/")[2]

    return add


def test_pruning_leaves_the_newest_good_ones_and_all_that_is_not_this_clusters(shelf, add, tmp_path):
    others = [add(90, EARLIER), "lab-2-20200101T000000Z-aaaaaaaa.zip", "lab-20200101T000000Z-before-restore.zip"]
    for name in others[1:]:
        shelf.store.put(name, tmp_path / "made.zip")
    add(80)
    good, damaged = add(70), add(60, is_cut_short=True)
    assert shelf.last_good(OURS).name == good
    newest = add(50)
    assert sorted(shelf.store.names()) == sorted([*others, good, damaged, newest])


def test_a_backup_from_a_clock_that_ran_ahead_neither_counts_nor_displaces_one(shelf, add):
    add(-500)
    first, second = add(2), add(1)
    assert (shelf.last_good(OURS).name, first in shelf.store.names()) == (second, True)


def test_one_is_due_a_little_early_and_overdue_well_after(shelf, add):
    def seen():
        return shelf.is_due(OURS), [each.live for each in shelf.findings(OURS)]

    add(0, EARLIER)
    assert seen() == (True, ["never"])
    for hours_ago, expected in ((37, (True, ["37h ago"])), (23, (True, [])), (20, (False, []))):
        add(hours_ago)
        assert seen() == expected


def test_a_failed_write_prunes_nothing(shelf, add, monkeypatch):
    names = [add(3), add(2)]
    put = type(shelf.store).put

    def lossy(store, name, file):
        (other := file.with_suffix(".lossy")).write_bytes(b"PK" + file.read_bytes())
        put(store, name, other)

    monkeypatch.setattr(type(shelf.store), "put", lossy)
    with pytest.raises(KubestrataError, match="did not read back"):
        add(1)
    assert sorted(shelf.store.names()) == names


def test_a_store_that_cannot_be_looked_at_is_an_error_and_not_empty(s3, tmp_path, monkeypatch):
    for name, value in (s3.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(KubestrataError, match=r"s3://state/project/ cannot be listed: .*Signature"):
        store_at(s3.backend(), tmp_path).names()
    with pytest.raises(KubestrataError, match="nas is not a folder"):
        Folder(tmp_path / "nas/backups").names()
