"""Programs from conda-forge, without a conda installation."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kubestrata.base.console import say
from kubestrata.base.errors import ToolError
from kubestrata.toolchain import cache
from kubestrata.toolchain.download import fetch, mismatch
from kubestrata.toolchain.host import this_host
from kubestrata.toolchain.pins import CONDA_SHA256
from kubestrata.toolchain.sources import Offer, Unavailable, acquire

if TYPE_CHECKING:
    from rattler import Gateway, RepoDataRecord

T = TypeVar("T")


def ensure_conda(name: str, specs: Sequence[str]) -> Path:
    """Returns a conda prefix with the packages and their dependencies. Each set of specs gets its own prefix."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ToolError(f"{name!r} cannot name a conda prefix. Use letters, digits, dots and dashes.")

    async def create(prefix: Path) -> None:
        from rattler import VirtualPackage, install, solve

        say(f"Installing {', '.join(specs)} from {_channel()}")
        records = await solve([_channel()], specs, _gateway(), virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=cache.cache_dir() / "conda" / "packages", show_progress=False)

    key = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:8]
    offer = Offer("registries", f"{name}-{key}", lambda prefix: _run(lambda: create(prefix)))
    return acquire(name, [offer], "Check the package names, and that conda-forge can be reached.")


def unpack(package: str, version: str, folder: Path) -> None:
    """Unpacks one package into the folder. Its dependencies are skipped, since a Go program does not need them."""
    from rattler.package_streaming import extract, extract_tar_bz2

    record = _record(package, version)
    if record.sha256 is None:
        raise Unavailable(f"{_channel()} gives no SHA-256 for {record.file_name}")
    archive = folder / record.file_name
    fetch(record.url, record.sha256.hex(), archive)
    contents = folder / ".contents"
    if archive.suffix == ".conda":
        extract(archive, contents)
    else:
        # Despite its type hints, extract_tar_bz2 takes an open file and a string.
        with archive.open("rb") as file:
            extract_tar_bz2(file, str(contents))  # type: ignore[arg-type]
    archive.unlink()
    for entry in contents.iterdir():
        entry.rename(folder / entry.name)
    contents.rmdir()


def install_executables(package: str, version: str, files: Sequence[str], folder: Path) -> None:
    """Installs only the named files from the package's bin folder."""
    contents = folder / ".package"
    contents.mkdir()
    unpack(package, version, contents)
    for file in files:
        if not (contents / "bin" / file).exists():
            raise Unavailable(f"{package} {version} on {_channel()} does not hold {file}")
        (contents / "bin" / file).resolve().rename(folder / file)
    shutil.rmtree(contents)


def _record(package: str, version: str) -> "RepoDataRecord":
    from rattler import Subdir

    host = this_host()

    async def query() -> list["RepoDataRecord"]:
        found = await _gateway().query([_channel()], [Subdir(host.conda_subdir)], [package], recursive=False)
        return [record for records in found for record in records]

    records = sorted(_run(query), key=lambda record: (record.version, record.build_number))
    builds = [record for record in records if str(record.version) == version]
    if not builds:
        versions = ", ".join(dict.fromkeys(str(record.version) for record in records)) or "no version"
        raise Unavailable(f"{_channel()} has no {package} {version} for {host}; it has {versions}")
    pinned = CONDA_SHA256.get(f"{package} {version} {host}")
    for build in reversed(builds):
        if pinned is None or build.sha256 == bytes.fromhex(pinned):
            return build
    raise mismatch(builds[-1].file_name, (builds[-1].sha256 or b"").hex(), str(pinned))


def _channel() -> str:
    return os.environ.get("KUBESTRATA_CONDA_CHANNEL") or "conda-forge"


def _gateway() -> "Gateway":
    from rattler import Gateway

    return Gateway(cache_dir=cache.cache_dir() / "conda" / "index")


def _run(job: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Runs the job in its own thread, because a Pulumi program already runs an event loop in the calling thread."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    try:
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(lambda: asyncio.run(job())).result()
    except Exception as error:
        # rattler's errors have no base class of their own.
        if type(error).__module__.partition(".")[0] not in ("rattler", "exceptions"):
            raise
        raise Unavailable(f"{_channel()}: {str(error).strip()}") from error
