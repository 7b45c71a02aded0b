"""Downloads a file, checks its SHA-256, and takes the wanted executables out of it."""

import hashlib
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, NamedTuple

from kubestrata.base.console import Ticker, say
from kubestrata.base.errors import ToolError
from kubestrata.toolchain.sources import Unavailable

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 3
SILENCE_SECONDS = 30


class MakersBuild(NamedTuple):
    """A maker's file: an archive that holds `files`, or the one executable itself."""

    url: str
    checksums_url: str
    files: tuple[str, ...]
    sha256: str | None = None


def install_release(release: MakersBuild, folder: Path) -> None:
    name = release.url.rpartition("/")[2]
    download = folder / ".download"
    fetch(release.url, release.sha256 or _published_sha256(release.checksums_url, name), download)
    for member, content in _members(download, name):
        # Only the last part of a member's path is used, so nothing lands outside the folder.
        if (file := PurePosixPath(member).name) in release.files:
            with (folder / file).open("wb") as target:
                shutil.copyfileobj(content, target)
            (folder / file).chmod(0o755)
    download.unlink()
    if missing := [file for file in release.files if not (folder / file).exists()]:
        raise Unavailable(f"{release.url} does not hold {', '.join(missing)}")


def fetch(url: str, sha256: str, target: Path) -> None:
    name = url.rpartition("/")[2]
    digest = hashlib.sha256()
    ticker = Ticker(5)
    with _get(url) as response, target.open("wb") as file:
        size = int(response.headers.get("content-length", 0)) >> 20
        say(f"Downloading {name}" + (f" ({size} MiB)" if size else ""))
        for chunk in response.iter_bytes():
            file.write(chunk)
            digest.update(chunk)
            ticker.tick(f"  {name}: {file.tell() >> 20} of {size or '?'} MiB")
    if digest.hexdigest() != sha256:
        raise mismatch(name, digest.hexdigest(), sha256)


def mismatch(name: str, found: str, wanted: str) -> ToolError:
    return ToolError(
        f"{name} has the SHA-256 {found}, not {wanted}, so it was not installed. Try again; if it stays so, "
        "a proxy or mirror changes the file: put the tool on PATH, or leave that source out of KUBESTRATA_TOOL_SOURCES."
    )


def _published_sha256(url: str, name: str) -> str:
    """Reads the output of sha256sum, or a bare checksum."""
    with _get(url) as response:
        text = response.read().decode(errors="replace")
    match = re.search(rf"^([0-9a-f]{{64}})(?:[ \t]+\*?(?:\S*/)?{re.escape(name)})?\s*$", text, re.MULTILINE)
    if not match:
        raise Unavailable(f"{url} gives no SHA-256 for {name}")
    return match[1]


@contextmanager
def _get(url: str) -> Iterator["httpx.Response"]:
    import httpx

    from kubestrata.base.proxies import Transport

    timeout = httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
    try:
        with (
            httpx.Client(transport=Transport(), follow_redirects=True, timeout=timeout) as client,
            client.stream("GET", url) as response,
        ):
            if response.status_code != httpx.codes.OK:
                raise Unavailable(f"{url} answered {response.status_code} {response.reason_phrase}")
            yield response
    except httpx.HTTPError as error:
        raise Unavailable(f"{url} could not be fetched: {error or type(error).__name__}") from error


def _members(download: Path, name: str) -> Iterator[tuple[str, IO[bytes]]]:
    if name.endswith(".tar.gz"):
        with tarfile.open(download) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
    elif name.endswith(".zip"):
        with zipfile.ZipFile(download) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    with archive.open(entry) as zipped:
                        yield entry.filename, zipped
    else:
        with download.open("rb") as whole:
            yield name, whole
