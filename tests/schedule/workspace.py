"""Makes the calls that the Pulumi Kubernetes Operator's agent makes for a Stack's `spec`, each time in a new copy."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kubestrata.base.layout import EXAMPLES
from tests.support.project import Site


@dataclass
class Workspace:
    source: Path
    folder: Path
    env: dict

    @classmethod
    def prepare(cls, site, folder, secrets):
        """With the `pulumi` that the example's image has."""
        (folder / "backend").mkdir()
        path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        env = site.environment | {"PATH": path}
        subprocess.run(["sh", EXAMPLES / "operator/prepare-workspace", folder / "bin"], env=env, check=True)
        state = {"PULUMI_BACKEND_URL": (folder / "backend").as_uri(), "PULUMI_CONFIG_PASSPHRASE": "operator"}
        return cls(site.root, folder, env | state | secrets)

    def up(self, spec, code=0):
        return self.run(spec, code, "up", *["--refresh"] * spec["refresh"])

    def destroy(self, spec, code=0):
        assert spec["destroyOnFinalize"]
        return self.run(spec, code, "destroy", *["--run-program=true"] * spec.get("runProgram", False))

    def run(self, spec, code, *arguments):
        pod = Site(Path(tempfile.mkdtemp(dir=self.folder), "workspace"))
        shutil.copytree(self.source, pod.root)

        def pulumi(*words, fails=False):
            done = subprocess.run(
                ["pulumi", "--non-interactive", *words], cwd=pod.root, env=self.env, capture_output=True, text=True
            )
            output = done.stdout + done.stderr
            assert (bool(done.returncode), "Traceback" in output) == (fails, False), output
            return output

        pulumi("install")
        pulumi("stack", "select", "--create", spec["stack"])
        config = spec.get("config", {})
        if not all(isinstance(value, str) for value in config.values()):
            values = {
                key: {"value": value} if isinstance(value, str) else {"value": json.dumps(value), "objectValue": value}
                for key, value in config.items()
            }
            pulumi("config", "set-all", "--json", json.dumps(values))
        elif config:
            pairs = ('{}:["{}"]={}'.format(*key.split(":"), value) for key, value in config.items())
            pulumi("config", "set-all", "--path", *(word for pair in pairs for word in ("--plaintext", pair)))
        return pulumi(*arguments, "--yes", "--skip-preview", fails=bool(code))
