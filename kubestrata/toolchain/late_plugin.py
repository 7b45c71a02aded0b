"""A placeholder for a plugin that was not requested. It installs and runs the real one if the engine starts it.

Without it, the engine would try to download the plugin of every installed SDK before each run.
"""

import os
import sys

from kubestrata.base.errors import KubestrataError
from kubestrata.toolchain.plugins import ensure_plugin


def main(name: str, *args: str) -> None:
    try:
        executable = ensure_plugin(name)
    except KubestrataError as error:
        sys.exit(f"error: {error}")
    os.execv(executable, [str(executable), *args])


if __name__ == "__main__":
    main(*sys.argv[1:])
