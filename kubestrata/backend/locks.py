"""Finds who holds a stack's lock. Pulumi reports only its cloud's locks; elsewhere it would have to take the lock."""

import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import SplitResult

from kubestrata.backend import buckets
from kubestrata.backend.environment import backend_folder, backend_url, project_settings
from kubestrata.backend.stored import StoredStack
from kubestrata.base.errors import KubestrataError


def holder(state: StoredStack) -> str | None:
    """Returns the lock's holder, or None if it is free or the backend is not a folder, S3 or Pulumi Cloud."""
    url = backend_url(state.project, state.variables)
    folder = f"locks/organization/{project_settings(state.project)['name']}/{state.name}"
    if url.scheme in ("http", "https"):
        stacks = json.loads(state.cli("stack", "ls", "--json"))
        running = (each for each in stacks if each["name"].rpartition("/")[2] == state.name)
        return "an update" if any(each.get("updateInProgress") for each in running) else None
    if local := backend_folder(state.project, state.variables):
        locks = _files(local / folder)
    else:
        locks = _in_bucket(url, f".pulumi/{folder}") if url.scheme == "s3" else iter(())
    for text in locks:
        try:
            return "{username}@{hostname} (pid {pid}) since {timestamp:.19}".format(**json.loads(text))
        except (ValueError, KeyError, TypeError):
            return "an update"
    return None


def require_free(state: StoredStack) -> None:
    if found := holder(state):
        raise KubestrataError(state.locked_by(found))


def _files(folder: Path) -> Iterator[bytes]:
    for path in folder.glob("*.json"):
        try:
            yield path.read_bytes()
        except FileNotFoundError:
            yield b""  # the lock was held a moment ago


def _in_bucket(url: SplitResult, folder: str) -> Iterator[bytes]:
    with buckets.explained(f"the locks in s3://{url.hostname} cannot be read"):
        client = buckets.client_for(url)
        listed = client.list_objects_v2(Bucket=url.hostname, Prefix=f"{buckets.prefix_of(url)}{folder}/")
        for each in listed.get("Contents", ()):
            try:
                yield client.get_object(Bucket=url.hostname, Key=each["Key"])["Body"].read()
            except client.exceptions.NoSuchKey:
                yield b""
