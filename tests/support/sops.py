"""The real sops, with an age key of the test's."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pyrage import x25519

from kubestrata.toolchain import ensure_conda


@dataclass
class Sops:
    folder: Path

    def __post_init__(self):
        self._identity, self._tools = x25519.Identity.generate(), ensure_conda("sops", ["go-sops=3.13"]) / "bin"
        (self.folder / "age.key").write_text(str(self._identity))

    @property
    def environment(self):
        return {"SOPS_AGE_KEY_FILE": str(self.folder / "age.key"), "PATH": f"{self._tools}:{os.environ['PATH']}"}

    def encrypt(self, file, *options):
        argv = [self._tools / "sops", "encrypt", "--in-place", f"--age={self._identity.to_public()}", *options, file]
        subprocess.run(argv, check=True)
        return file
