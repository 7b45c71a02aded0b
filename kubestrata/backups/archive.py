"""The backup file: a zip whose members are encrypted with age. docs/backup.md describes it to users.

Each backup has an age key of its own, and the passphrase encrypts only that key, which `age --identity` takes as it is.
"""

import contextlib
import datetime
import hashlib
import io
import json
import mmap
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyrage

from kubestrata.base.errors import KubestrataError
from kubestrata.base.state import require_known_format
from kubestrata.lifecycle.state import ClusterState, Value

FORMAT = 1
_KEY, _ABOUT, _SNAPSHOT = "key.age", "about.json", "etcd.db"
_README = """A kubestrata backup. To open a file of it without kubestrata, give the project's passphrase to age:

    age --decrypt --identity key.age etcd.db.age > etcd.db
"""
_DIGEST_BYTES = 32
_ANOTHER = "Use another backup."


class About(Value):
    format: int = FORMAT
    project: str
    cluster: str
    cluster_id: str
    """The digest of the cluster's CA, as in the stack's output of that name."""
    taken: datetime.datetime
    versions: dict[str, str]
    revision: int
    """etcd's revision."""
    state: ClusterState


@dataclass(frozen=True)
class Backup:
    """A backup that was read to its end and found whole. Without `about`, it is a bare etcd snapshot."""

    file: Path
    about: About | None = None
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    _key: Any = field(default=None, repr=False)

    def under(self, folder: str) -> dict[str, bytes]:
        inside = f"{folder}/"
        return {name.removeprefix(inside): data for name, data in self.files.items() if name.startswith(inside)}

    def send_snapshot(self, sink: IO[bytes]) -> None:
        if not self.about:
            with self.file.open("rb") as source:
                return shutil.copyfileobj(source, sink)
        with zipfile.ZipFile(self.file) as archive, archive.open(f"{_SNAPSHOT}.age") as member:
            pyrage.decrypt_io(member, sink, [self._key])
        return None

    def snapshot_in(self, scratch: Path) -> Path:
        with lack_of_room_explained(file := scratch / _SNAPSHOT), file.open("wb") as sink:
            self.send_snapshot(sink)
        return file

    def mentions(self, authority: bytes) -> bool:
        """Whether a bare snapshot holds this CA certificate, as each of a cluster's namespaces does."""
        with self.file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(authority.strip()) >= 0


class _SnapshotCheck:
    """A sink for an etcd snapshot, which ends in the SHA-256 of all that comes before."""

    def __init__(self) -> None:
        self._digest, self._tail, self._size = hashlib.sha256(), b"", 0

    def write(self, data: bytes) -> int:
        pending = self._tail + data
        self._digest.update(pending[:-_DIGEST_BYTES])
        self._tail, self._size = pending[-_DIGEST_BYTES:], self._size + len(data)
        return len(data)

    def flush(self) -> None: ...

    @property
    def is_whole(self) -> bool:
        return self._size > _DIGEST_BYTES and self._digest.digest() == self._tail


def write(file: Path, passphrase: str, about: About, files: Mapping[str, bytes], snapshot: IO[bytes]) -> None:
    key = pyrage.x25519.Identity.generate()
    small = {_ABOUT: about.model_dump_json(indent=2).encode(), **files}
    with lack_of_room_explained(file), zipfile.ZipFile(file, "w") as archive:
        archive.writestr("README.txt", _README)
        archive.writestr(_KEY, pyrage.passphrase.encrypt(f"{key}\n".encode(), passphrase))
        for name, source in ({name: io.BytesIO(data) for name, data in small.items()} | {_SNAPSHOT: snapshot}).items():
            with archive.open(f"{name}.age", "w", force_zip64=name == _SNAPSHOT) as member:
                pyrage.encrypt_io(source, member, [key.to_public()])
        # Last, and encrypted like the rest, so that a backup which lost a member is known to be damaged.
        archive.writestr("index.json.age", pyrage.encrypt(json.dumps(list(small)).encode(), [key.to_public()]))


def is_encrypted(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(2) == b"PK"


def read(file: Path, passphrases: Sequence[str], name: str = "") -> Backup:
    """Opens a backup with the first passphrase that fits, and checks all of it. `name` is for the messages."""
    check, name = _SnapshotCheck(), name or str(file)
    with _damage_explained(name):
        backup = _opened(file, passphrases, name) if is_encrypted(file) else Backup(file)
        backup.send_snapshot(check)  # type: ignore[arg-type]
    if not check.is_whole:
        raise KubestrataError(f"{name} is damaged, or is not a backup that kubestrata wrote. {_ANOTHER}")
    return backup


def _opened(file: Path, passphrases: Sequence[str], name: str) -> Backup:
    with zipfile.ZipFile(file) as archive:
        key = _unlocked(archive.read(_KEY), passphrases, name)

        def member(inner: str) -> bytes:
            return bytes(pyrage.decrypt(archive.read(f"{inner}.age"), [key]))

        about = json.loads(member(_ABOUT))
        require_known_format(name, "backup", about["format"], FORMAT)
        files = {inner: member(inner) for inner in json.loads(member("index.json"))}
    return Backup(file, About.model_validate(about), files, key)


def _unlocked(locked: bytes, passphrases: Sequence[str], name: str) -> Any:
    for passphrase in passphrases:
        try:
            return pyrage.x25519.Identity.from_str(pyrage.passphrase.decrypt(locked, passphrase).decode().strip())
        except pyrage.DecryptError as error:
            if "work parameter" in str(error):  # age fits that to the speed of the machine that encrypts
                raise KubestrataError(f"this machine is too slow or too busy to unlock {name}. Try another.") from None
    raise KubestrataError(
        f"the passphrase does not open {name}. Check PULUMI_CONFIG_PASSPHRASE. If the project had another one when the "
        "backup was taken, put that in .kubestrata/backup-passphrase.txt."
    )


@contextlib.contextmanager
def lack_of_room_explained(file: Path) -> Iterator[None]:
    """For a file in the temporary folder."""
    try:
        yield
    except (OSError, pyrage.EncryptError, pyrage.DecryptError) as error:
        raise KubestrataError(f"{file} cannot be written: {error}. Make room, or set TMPDIR.") from None


@contextlib.contextmanager
def _damage_explained(name: str) -> Iterator[None]:
    """zipfile has no one error for damage, and pyrage passes on an error of the stream that it reads as an OSError."""
    try:
        yield
    except (zipfile.BadZipFile, pyrage.DecryptError, KeyError, ValueError, EOFError, RuntimeError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise KubestrataError(f"{name} is damaged, or is not a backup that kubestrata wrote. {_ANOTHER}") from None
