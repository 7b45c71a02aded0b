"""A vars plugin with no variables. Ansible loads every vars plugin before the first task, which is all we need."""

import importlib
import importlib.util
import sys
from pathlib import Path

from ansible.plugins.vars import BaseVarsPlugin

PACKAGE = "_kubestrata_accelerator"


class VarsModule(BaseVarsPlugin):  # type: ignore[misc]
    is_stateless = True

    def get_vars(self, loader: object, path: object, entities: object) -> dict[str, object]:
        return {}


def _load() -> None:
    spec = importlib.util.spec_from_file_location(PACKAGE, Path(__file__).parent.with_name("__init__.py"))
    if PACKAGE in sys.modules or spec is None or spec.loader is None:
        return
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
    importlib.import_module(f"{PACKAGE}.patches").install()


_load()
