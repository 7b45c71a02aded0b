"""Stands where a plugin that nobody asked for would be, and gets it if the engine starts it after all.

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
