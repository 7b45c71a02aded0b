"""A user's project: its cluster files, and the places where kubestrata keeps things in it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.spec import reader
from kubestrata.spec.base import nearest


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls, start: Path) -> Self:
        """The project that holds this folder."""
        start = start.resolve()
        if not start.is_dir():
            raise KubestrataError(f"{start} is not a folder. `kubestrata init {start}` makes a project there.")
        for folder in (start, *start.parents):
            if (folder / "clusters").is_dir():
                return cls(folder)
        raise KubestrataError(f"{start} has no clusters/ folder. Name a project with -C, or run `kubestrata init DIR`.")

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in sorted((self.root / "clusters").glob("[!.]*")):
            if path.suffix.lower() in (".yaml", ".yml"):
                file = f"clusters/{path.name}"
                files.setdefault(self._declared(file, "name") or path.stem, []).append(file)
        return files

    def _declared(self, file: str, key: str) -> str | None:
        try:
            name = reader.read(self.root, file).child(key)
        except SpecError:
            return None  # reported when that cluster is loaded
        return str(name.value) if name and isinstance(name.value, str) else None

    @property
    def cluster_names(self) -> list[str]:
        return list(self._files)

    def choose(self, name: str | None) -> str:
        """The cluster that a command is about; the name may be left out when there is only one."""
        if name is None and len(self._files) == 1:
            return self.cluster_names[0]
        if not self._files:
            raise KubestrataError(f"{self.root / 'clusters'} holds no cluster. Add a file NAME.yaml there.")
        listed = ", ".join(self._files)
        if name is None:
            raise KubestrataError(f"this project has several clusters. Name one of: {listed}.")
        if name not in self._files:
            raise KubestrataError(
                f"there is no cluster {name}.{nearest(name, self._files)} This project has: {listed}."
            )
        return name

    def cluster_file(self, name: str) -> str:
        files = self._files[self.choose(name)]
        if len(files) > 1:
            raise KubestrataError(f"{' and '.join(files)} both describe the cluster {name}. Rename or remove one.")
        original = self.original_name(name)
        if len(alike := [each for each in self._files if self.original_name(each) == original]) > 1:
            raise KubestrataError(
                f"{' and '.join(alike)} have the same original name, {original}, which marks a cluster's objects and "
                "backups. In the file of the one that has never been up, set original_name to something else."
            )
        return files[0]

    def original_name(self, name: str) -> str:
        """What the cluster was called before any `rename`."""
        return (self._declared(self._files[name][0], "original_name") if name in self._files else None) or name

    def current_name(self, original: str) -> str:
        return next((name for name in self._files if self.original_name(name) == original), original)

    @property
    def private(self) -> Path:
        """Ignored by git: local state, the passphrase, and a folder per cluster."""
        return self.root / ".kubestrata"

    def workdir(self, name: str) -> Path:
        return self.private / name

    def make_private(self, *parts: str) -> Path:
        """Creates a folder under `private`, which only the user can read and git ignores."""
        self.private.mkdir(mode=0o700, exist_ok=True)
        ignore = self.private / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n", encoding="utf-8")
        folder = self.private.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
