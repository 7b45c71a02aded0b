"""The places that hold backups: a folder, or a bucket. In both, a file has its name only once it is whole."""

import base64
import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import SplitResult, urlsplit

from kubestrata.backend import buckets
from kubestrata.base.errors import Unreachable


@dataclass(frozen=True)
class Folder:
    path: Path

    def where(self, name: str = "") -> str:
        return str(self.path / name)

    def _require_parent(self) -> None:
        """Only the last folder is made. If more is missing, it is probably a share that is not mounted."""
        if not self.path.parent.is_dir():
            raise Unreachable(f"{self.path.parent} is not a folder, so no backup can be there. Mount or make it.")

    def names(self) -> list[str]:
        self._require_parent()
        return [file.name for file in self.path.iterdir()] if self.path.exists() else []

    def put(self, name: str, file: Path) -> None:
        self._require_parent()
        self.path.mkdir(mode=0o700, exist_ok=True)
        part = self.path / f".{name}.part"
        try:
            part.touch(mode=0o600)
            with file.open("rb") as source, part.open("wb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
            part.replace(self.path / name)
        except OSError as error:
            raise Unreachable(f"{self.where(name)} cannot be written: {error.strerror}.") from None
        finally:
            part.unlink(missing_ok=True)

    def opened(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        return (self.path / name).open("rb")

    def end_of(self, name: str, size: int) -> bytes:
        with self.opened(name) as stream:
            stream.seek(max(0, (self.path / name).stat().st_size - size))
            return stream.read()

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Bucket:
    url: SplitResult

    def where(self, name: str = "") -> str:
        return f"s3://{self.url.hostname}/{buckets.prefix_of(self.url)}{name}"

    @cached_property
    def _session(self) -> Any:
        return buckets.client_for(self.url)

    @contextlib.contextmanager
    def _client(self, verb: str, name: str = "") -> Iterator[Any]:
        with buckets.explained(f"{self.where(name)} cannot be {verb}", "Check the URL and the AWS_ variables."):
            yield self._session

    def _key(self, name: str) -> dict[str, Any]:
        return {"Bucket": self.url.hostname, "Key": buckets.prefix_of(self.url) + name}

    def names(self) -> list[str]:
        prefix = buckets.prefix_of(self.url)
        with self._client("listed") as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self.url.hostname, Prefix=prefix)
            items = [item for page in pages for item in page.get("Contents", ())]
        return [item["Key"].removeprefix(prefix) for item in items if item["Size"]]

    def put(self, name: str, file: Path) -> None:
        with self._client("written", name) as client, file.open("rb") as body:
            digest = hashlib.file_digest(body, lambda: hashlib.md5(usedforsecurity=False)).digest()
            body.seek(0)
            client.put_object(**self._key(name), Body=body, ContentMD5=base64.b64encode(digest).decode())

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[IO[bytes]]:
        with self._client("read", name) as client:
            yield client.get_object(**self._key(name))["Body"]

    def end_of(self, name: str, size: int) -> bytes:
        with self._client("read", name) as client:
            return bytes(client.get_object(**self._key(name), Range=f"bytes=-{size}")["Body"].read())

    def delete(self, name: str) -> None:
        with self._client("deleted", name) as client:
            client.delete_object(**self._key(name))


Store = Folder | Bucket


def store_at(place: str, root: Path) -> Store:
    """A relative folder is under `root`."""
    return Bucket(urlsplit(place)) if place.startswith("s3://") else Folder(root / Path(place).expanduser())


def deliver(store: Store, name: str, file: Path) -> None:
    """Puts the file there and reads it back."""
    store.put(name, file)
    with file.open("rb") as sent, store.opened(name) as stored:
        is_same = _digest(sent) == _digest(stored)
    if not is_same:
        store.delete(name)
        raise Unreachable(f"{store.where(name)} did not read back as it was written, and was deleted. Check the store.")


def _digest(stream: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    while chunk := stream.read(2**20):
        digest.update(chunk)
    return digest.digest()
