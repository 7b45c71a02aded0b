"""What the sandbox's playbook calls: `python -m kubestrata.sandbox FOLDER prepare|COMPONENT VERSION`.

Further flags for the component come as JSON on standard input.
"""

import json
import sys
from pathlib import Path

from kubestrata.base.errors import KubestrataError
from kubestrata.sandbox.plane import ControlPlane

folder, action, version = sys.argv[1:]
plane = ControlPlane(Path(folder))
try:
    changed = plane.prepare() if action == "prepare" else plane.start(action, version, json.load(sys.stdin))
except KubestrataError as error:
    sys.exit(str(error))
print("changed" if changed else "ok")
