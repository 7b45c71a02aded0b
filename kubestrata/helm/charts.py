"""Gets charts onto the disk with the Helm CLI, so that no login reaches the state and previews need no repository."""

import base64
import contextlib
import fnmatch
import hashlib
import json
import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import yaml

from kubestrata import toolchain
from kubestrata.base.data import dig
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.project import Project
from kubestrata.spec.strings import fill_secrets
from kubestrata.spec.text import utf8_copy

_PATIENCE = 300
_POD = re.compile(r"^kind: *(Job|Pod)\b", re.MULTILINE)
_LOOKING = re.compile(r"\blookup +[\"$.(]|Capabilities\.APIVersions")
_HOOK = re.compile(r"helm\.sh/hook\W*:.*(install|upgrade)")


def chart_path(project: Project, release: HelmRelease, secrets: Secrets) -> str:
    """Fetches the chart if need be, and returns its path from the project's root, the same on every machine."""
    if release.is_local:
        return f"./{Path(release.chart).as_posix()}"
    source = hashlib.sha256(_reference(release).encode()).hexdigest()[:12]
    name = f"{release.chart.rpartition('/')[2]}-{release.settings.version}.tgz"
    archive = project.make_private(".charts", source) / name
    if not archive.exists():
        version = release.settings.version
        with (
            tempfile.TemporaryDirectory(dir=archive.parent) as download,
            _source(project.root, release, secrets) as helm,
        ):
            helm("pull", f"--version={version}", f"--destination={download}")
            next(Path(download).glob("*.tgz")).replace(archive)
    return f"./{archive.relative_to(project.root).as_posix()}"


def _reference(release: HelmRelease) -> str:
    whole = release.chart.startswith("oci://")
    return release.chart if whole else f"{str(release.settings.repository).rstrip('/')}/{release.chart}"


def newest_versions(root: Path, release: HelmRelease, secrets: Secrets, ranges: Iterable[str]) -> list[str]:
    """The newest version of the chart in each of Helm's ranges."""
    with _source(root, release, secrets) as helm:
        return [yaml.load(helm("show chart", f"--version={each}"), yaml.BaseLoader)["version"] for each in ranges]


@contextlib.contextmanager
def _source(root: Path, release: HelmRelease, secrets: Secrets) -> Iterator[Callable[..., str]]:
    """Yields a function that runs a command of Helm on the remote chart, with its login."""
    with tempfile.TemporaryDirectory() as logins:
        yield _logged_in(root, release, secrets, Path(logins))


def _logged_in(root: Path, release: HelmRelease, secrets: Secrets, logins: Path) -> Callable[..., str]:
    settings, reference = release.settings, _reference(release)
    username, password = fill_secrets([settings.username, settings.password], secrets.require)
    authority = str(utf8_copy(root / settings.ca_file, logins)) if settings.ca_file else ""
    failure = f"{release.address}: {reference} {settings.version} cannot be fetched"
    flags = ["--repository-config", str(logins / "repositories"), "--repository-cache", str(logins)]
    if reference.startswith("oci://"):
        if username:
            login = {"auth": base64.b64encode(f"{username}:{password}".encode()).decode()}
            (logins / "registries").write_text(
                json.dumps({"auths": {reference.split("/")[2]: login}}), encoding="utf-8"
            )
            flags += ["--registry-config", str(logins / "registries")]
        flags += ["--plain-http"] * settings.plain_http + ["--ca-file", authority] * bool(authority)
    else:
        entry = {"name": "source", "url": settings.repository, "username": username, "password": password}
        (logins / "repositories").write_text(
            json.dumps({"repositories": [entry | {"caFile": authority}]}), encoding="utf-8"
        )
        _helm(failure, "repo", "update", *flags)
        reference = f"source/{release.chart}"
    return lambda verb, *more: _helm(failure, *verb.split(), reference, *more, *flags)


def _helm(failure: str, *arguments: str) -> str:
    argv = [str(toolchain.ensure("helm")), *arguments]
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        raise KubestrataError(f"{failure}: no answer in {_PATIENCE} s. Check the repository's address.") from None
    if done.returncode:
        causes = [line for line in done.stdout.splitlines() if line.startswith("\t")] or done.stderr.splitlines()[-1:]
        cause = " ".join("".join(causes).removeprefix("Error: ").split()).rstrip(".")
        raise KubestrataError(f"{failure}: {cause}. Check its repository, chart, version and login.")
    return done.stdout


def chart_digest(chart: Path) -> str:
    """Returns a digest that changes with any file of the chart that Helm would load."""
    digest = hashlib.sha256()
    for file in [chart] if chart.is_file() else sorted(chart_files(chart)):
        # Git may check text out with either line ending.
        content = file.read_bytes().replace(b"\r\n", b"\n")
        digest.update(f"{file.relative_to(chart).as_posix()}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:12]


def chart_files(chart: Path) -> Iterator[Path]:
    rules = chart / ".helmignore"
    lines = rules.read_text(errors="replace", encoding="utf-8").splitlines() if rules.is_file() else []
    patterns = [".git", ".DS_Store", *(line.strip().strip("/") for line in lines if not line.startswith(("#", "!")))]

    def kept(path: Path) -> bool:
        relative = path.relative_to(chart).as_posix()
        return not any(fnmatch.fnmatchcase(relative if "/" in rule else path.name, rule) for rule in patterns)

    for folder, folders, files in os.walk(chart, followlinks=True):
        folders[:] = [name for name in folders if kept(Path(folder, name))]
        yield from (path for name in files if kept(path := Path(folder, name)) and path.is_file())


def has_pod_hooks(chart: Path) -> bool:
    """Whether a template looks like a hook whose pod Helm waits for. Test hooks do not count."""
    documents = (part for text in _templates(chart) for part in text.split("\n---"))
    return any(_POD.search(document) and _HOOK.search(document) for document in documents)


def looks_at_the_cluster(chart: Path) -> bool:
    return any(_LOOKING.search(text) for text in _templates(chart))


def _templates(chart: Path) -> list[str]:
    with unpacked(chart) as folder:
        templates = (file for file in chart_files(folder) if "templates" in file.relative_to(folder).parts)
        return [file.read_text("utf-8-sig", "replace") for file in templates]


def chart_title(chart: Path) -> str:
    """Its name and version."""
    with unpacked(chart) as folder:
        about = yaml.load((folder / "Chart.yaml").read_bytes(), yaml.BaseLoader)
    return f"{dig(about, 'name')} {dig(about, 'version')}"


@contextlib.contextmanager
def unpacked(chart: Path) -> Iterator[Path]:
    """Yields a chart's folder for reading. An archive is unpacked into a temporary folder first."""
    try:
        if chart.is_dir():
            yield chart
            return
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(chart) as archive:
            archive.extractall(scratch, filter="data")
            yield next(Path(scratch).iterdir())
    except (yaml.YAMLError, tarfile.TarError, OSError) as error:
        raise KubestrataError(f"the chart {chart.name} cannot be read: {error}. See what `helm lint` says.") from None
