"""The `secrets:` section, and the secrets that it and the encrypted files provide."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from kubestrata.base.data import leaves
from kubestrata.base.errors import Fault, KubestrataError, SpecError
from kubestrata.base.secrets import variable
from kubestrata.spec import reader, sops
from kubestrata.spec.base import Model, Text, matching
from kubestrata.spec.documents import is_file
from kubestrata.spec.files import missing_files
from kubestrata.spec.strings import SECRET_KEY, secret_references
from kubestrata.spec.text import decode

_PATIENCE = 120


def _words(command: str | tuple[str, ...]) -> Any:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        raise ValueError("has a quote that does not end. Close it, or write the command as a list.") from None
    if not words or (isinstance(command, str) and {"|", "&&", "||", ";", "<", ">"}.intersection(words)):
        raise ValueError("must be one program with its arguments. For a shell, write [sh, -c, SCRIPT].")
    return tuple(words)


class SecretSources(Model):
    """Where `${secret.KEY}` comes from, if the stack has not stored it and no variable gives it."""

    files: tuple[str, ...] = ()
    """YAML or JSON files that SOPS has encrypted. A nested key is named with `_`, as in `db_password`."""
    commands: dict[
        Annotated[str, matching(SECRET_KEY, "a key of letters, digits, - and _")],
        Annotated[str | tuple[Text, ...], AfterValidator(_words)],
    ] = {}
    """For each key, a command that prints its value. It runs in the project's root, without a shell."""


def seal(sources: SecretSources, root: Path, sealed: dict[str, sops.Sealed]) -> Iterator[Fault]:
    """Adds the keys of the files to `sealed`, and yields the section's faults. A later file wins."""
    yield from missing_files(root, ("secrets", "files"), sources.files)
    yield from (Fault(key, "cannot hold a secret itself.") for key, _ in secret_references(sources, ("secrets",)))
    for file in (file for file in sources.files if is_file(root / file)):
        try:
            document = reader.read(root, file)
        except SpecError as error:
            yield from error.faults
            continue
        if not sops.is_encrypted(document):
            yield Fault((), "is not YAML or JSON that SOPS has encrypted. Run `sops encrypt --in-place` on it.", file)
            continue
        for path, value in leaves(sops.with_references(document, 0, {}).plain()):
            if value and re.fullmatch(SECRET_KEY, key := "_".join(map(str, path))):
                sealed[key] = sops.Sealed(file, (0, *path))
    for key in sources.commands.keys() & sealed.keys():
        yield Fault(("secrets", "commands", key), f"is in {sealed[key].file} too. Keep one of the two.")


@dataclass(frozen=True)
class Provided(Mapping[str, str]):
    """The keys are known offline. A value is fetched when it is first asked for, unless its variable is set."""

    root: Path
    sealed: Mapping[str, sops.Sealed]
    commands: Mapping[str, Any]
    _values: dict[str, str] = field(default_factory=dict, repr=False)

    def origin(self, key: str) -> str:
        return self.sealed[key].file if key in self.sealed else f"the command {self.commands[key][0]}"

    def __getitem__(self, key: str) -> str:
        if key not in self:
            raise KeyError(key)
        if key not in self._values:
            exported = os.environ.get(variable(key))
            self._values[key] = exported or (
                self._run(key) if key in self.commands else self.sealed[key].opened(self.root)
            )
        return self._values[key]

    def _run(self, key: str) -> str:
        """Its standard error is the user's, since a password manager may ask something there."""
        argv, is_attended = self.commands[key], bool(sys.stdin and sys.stdin.isatty())
        failure, way_out = f"the secret {key} has no value: {argv[0]}", f"Try it by hand, or export {variable(key)}."
        stdin, timeout = (None, None) if is_attended else (subprocess.DEVNULL, _PATIENCE)
        try:
            done = subprocess.run(argv, cwd=self.root, stdin=stdin, stdout=subprocess.PIPE, timeout=timeout)
        except OSError as error:
            raise KubestrataError(f"{failure} cannot be started: {error.strerror}. {way_out}") from None
        except subprocess.TimeoutExpired:
            raise KubestrataError(f"{failure} has not ended in {_PATIENCE} s. {way_out}") from None
        if done.returncode or not done.stdout.strip():
            what = f"exited with {done.returncode}" if done.returncode else "printed nothing"
            raise KubestrataError(f"{failure} {what}. {way_out}")
        return decode(done.stdout, f"the output of {argv[0]}").replace("\r\n", "\n").removesuffix("\n")

    def __contains__(self, key: object) -> bool:
        return key in self.sealed or key in self.commands

    def __iter__(self) -> Iterator[str]:
        return iter((*self.sealed, *self.commands))

    def __len__(self) -> int:
        return len(self.sealed) + len(self.commands)
