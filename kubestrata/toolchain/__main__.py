"""Installs everything that the tests need."""

import sys
from functools import partial

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.toolchain import cache_dir, engine_environment, ensure
from kubestrata.toolchain.threads import together

TESTED_KUBERNETES = ("1.33.4", "1.34.3")
SERVERS = ("kube-apiserver", "kube-controller-manager")


def main() -> None:
    try:
        together(
            partial(engine_environment, ["command", "kubernetes"]),
            *(partial(ensure, tool) for tool in ("kubectl", "helm", "etcd", "etcdctl")),
            *(partial(ensure, server, version) for server in SERVERS for version in TESTED_KUBERNETES),
        )
    except KubestrataError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    say(f"The tools are ready. The cache is {cache_dir()}")


if __name__ == "__main__":
    main()
