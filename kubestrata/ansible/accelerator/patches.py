"""Checks the private parts of Ansible that each patch relies on, and applies the patches whose parts are there."""

import atexit
import contextlib
import importlib
import inspect
import json
import os
import pkgutil
from pathlib import Path

from ansible.release import __version__

from . import REPORT_VARIABLE
from .journal import Journal

_OLDER, _ALL = ("2.17", "2.18"), ("2.17", "2.18", "2.19")
_BUILDER, _LOADER = "ansible.executor.module_common", "ansible.plugins.loader"
_WORKER = "ansible.executor.process.worker:WorkerProcess"
_SOURCES = "_host _task _task_vars _play_context _loader _shared_loader_obj _final_q _variable_manager"
# Each patch's module, the releases whose source it was read against, and its parts. Other releases get no patch.
PATCHES: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "payload": (_OLDER, {_BUILDER: "ACTIVE_ANSIBALLZ_TEMPLATE"}),
    "compiled": (_ALL, {"jinja2.nodes:_FilterTestCommon": "as_const", f"{_LOADER}:filter_loader": "_extra_dirs"}),
    "preload": (_ALL, {f"{_LOADER}:action_loader": "get_with_context _module_cache _extra_dirs"}),
    "scheduling": (_ALL, {"ansible.plugins.strategy": "time", "ansible.plugins.strategy:StrategyBase": "_results"}),
    "imports": (_OLDER, {f"{_BUILDER}:ModuleDepFinder": "submodules optional_imports"}),
    "skipping": (_OLDER, {"ansible.template:Templar": "_lookup", _WORKER: _SOURCES}),
}


def install() -> None:
    journal, active, moved = Journal(), [], {}
    for name, (releases, parts) in PATCHES.items():
        if ".".join(__version__.split(".")[:2]) in releases:
            try:  # a patch that needs more than these parts looks that up before it replaces anything
                for holder, names in [(_WORKER, "start"), *parts.items()]:
                    _require(holder, names)
                importlib.import_module(f".{name}", __package__).install(journal)
                active.append(name)
            except (ImportError, AttributeError) as error:
                moved[name] = str(error)
    if active:
        journal.replay_before_workers()
    if REPORT_VARIABLE in os.environ:
        atexit.register(_report, Path(os.environ[REPORT_VARIABLE]), {"active": active, "moved": moved}, journal)


def _require(holder: str, names: str) -> None:
    """A class has a part if it has the attribute, or its constructor sets it."""
    found = pkgutil.resolve_name(holder)
    is_set = found.__init__.__code__.co_names if inspect.isclass(found) else ()
    if missing := [name for name in names.split() if not hasattr(found, name) and name not in is_set]:
        raise AttributeError(f"{holder} has no {', '.join(missing)}")


def _report(path: Path, patches: dict[str, object], journal: Journal) -> None:
    if not journal.in_worker:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(
                json.dumps({"ansible": __version__, **patches, "learned": journal.learned}), encoding="utf-8"
            )
