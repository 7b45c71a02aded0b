"""The backup file, held against the real age."""

import datetime
import functools
import hashlib
import io
import os
import pty
import random
import subprocess
import sys
import zipfile

import pytest

from kubestrata.backups import archive
from kubestrata.base.errors import KubestrataError
from kubestrata.toolchain import ensure_conda
from tests.lifecycle.states import state

PASSPHRASE = "correct hörse"
BODY = random.Random(1).randbytes(200_000)
SNAPSHOT = BODY + hashlib.sha256(BODY).digest()
FILES = {"keys/kubernetes/ca.key": b"marker of the key", "state/lab-cluster.json": b"{}"}
ABOUT = archive.About(
    project="site",
    cluster="lab",
    cluster_id="0" * 32,
    taken=datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
    versions={"etcd": "3.5.30"},
    revision=7,
    state=state("c1 w1"),
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("archive") / "backup.zip"
    archive.write(file, PASSPHRASE, ABOUT, FILES, io.BytesIO(SNAPSHOT))
    return file


def content(backup):
    backup.send_snapshot(sink := io.BytesIO())
    return backup.about, {name: backup.files[name] for name in FILES}, sink.getvalue()


def test_it_opens_whole_with_any_of_the_passphrases_and_shows_nothing_without(file):
    assert content(archive.read(file, ["another", PASSPHRASE])) == (ABOUT, FILES, SNAPSHOT)
    assert [each for each in (b"marker", BODY[:16], b"192.0.") if each in file.read_bytes()] == []
    with pytest.raises(KubestrataError, match="the passphrase does not open"):
        archive.read(file, ["another"])


def test_age_opens_it_by_the_command_in_its_readme(file, tmp_path):
    zipfile.ZipFile(file).extractall(tmp_path)
    command = (tmp_path / "README.txt").read_text().splitlines()[-1]
    env = {"PATH": f"{ensure_conda('age', ['age=1.3']) / 'bin'}:{os.defpath}"}
    typing, terminal = pty.openpty()
    with subprocess.Popen(["sh", "-c", command], cwd=tmp_path, env=env, stdin=terminal, start_new_session=True) as age:
        os.write(typing, f"{PASSPHRASE}\n".encode())
    os.close(typing)
    os.close(terminal)
    assert (age.returncode, (tmp_path / "etcd.db").read_bytes()) == (0, SNAPSHOT)


def test_damage_anywhere_is_refused_by_name_or_changes_nothing(file, tmp_path, monkeypatch):
    monkeypatch.setattr(archive.pyrage.passphrase, "decrypt", functools.cache(archive.pyrage.passphrase.decrypt))
    whole, dice, damaged, refused = file.read_bytes(), random.Random(2), tmp_path / "damaged.zip", 0
    places = [*dice.sample(range(1500), 150), *(len(whole) - back for back in range(1, 700, 2))]
    places += dice.sample(range(len(whole)), 30)
    flipped = (whole[:at] + bytes([whole[at] ^ 1 << dice.randrange(8)]) + whole[at + 1 :] for at in places)
    for data in (*flipped, *(whole[:at] for at in places[::10]), b"", whole.replace(b"\n", b"\r\n")):
        damaged.write_bytes(data)
        try:
            assert content(archive.read(damaged, [PASSPHRASE])) == (ABOUT, FILES, SNAPSHOT)
        except KubestrataError as error:
            assert "damaged.zip is damaged" in str(error)
            refused += 1
    assert refused > len(places) / 2


def test_a_bare_snapshot_is_read_if_its_digest_fits(tmp_path):
    (bare := tmp_path / "old.db").write_bytes(SNAPSHOT)
    backup = archive.read(bare, [])
    assert (backup.about, backup.mentions(BODY[500:540]), backup.mentions(b"another CA")) == (None, True, False)
    bare.write_bytes(SNAPSHOT[1:])
    with pytest.raises(KubestrataError, match="is damaged"):
        archive.read(bare, [])


def test_a_newer_format_is_refused_by_name(tmp_path):
    archive.write(tmp_path / "new.zip", PASSPHRASE, ABOUT.but(format=9), {}, io.BytesIO(SNAPSHOT))
    with pytest.raises(KubestrataError, match=r"newer kubestrata \(backup format 9"):
        archive.read(tmp_path / "new.zip", [PASSPHRASE])


STREAMING = """
import hashlib, resource, sys, types
from pathlib import Path
from kubestrata.backups import archive
from tests.backups.test_archive import ABOUT

# The passphrase's own memory is fixed, and would hide the snapshot's.
archive.pyrage.passphrase.encrypt = archive.pyrage.passphrase.decrypt = lambda data, _: data
folder, digest = Path(sys.argv[1]), hashlib.sha256()
with (folder / "snapshot").open("wb") as snapshot:
    for _ in range(128):
        digest.update(bytes(2**20))
    snapshot.seek(2**27)
    snapshot.write(digest.digest())
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
archive.write(folder / "big.zip", "", ABOUT, {}, (folder / "snapshot").open("rb"))
archive.read(folder / "big.zip", [""])
(folder / "big.zip").unlink()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


def test_memory_does_not_grow_with_the_snapshot(tmp_path, pytestconfig):
    kibibytes = subprocess.check_output([sys.executable, "-c", STREAMING, tmp_path], cwd=pytestconfig.rootpath)
    assert int(kibibytes) < 16 * 1024
