"""Reads a checkout's playbooks into a flat list of tasks, each with its conditions and the variables that it reads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from kubestrata.base.errors import KubestrataError
from kubestrata.lifecycle.sequence import INSTALL, UPGRADE
from kubestrata.spec.kubespray.templates import VariableScope, code_in, is_template, references

_KEYWORDS = re.compile(
    r"name|when|tags|vars|register|notify|listen|loop|loop_control|with_\w+|args|become\w*|delegate_\w+|run_once|until"
    r"|retries|delay|changed_when|failed_when|ignore_\w+|check_mode|no_log|environment|async|poll|throttle|timeout"
    r"|any_errors_fatal|connection|diff|rescue|always|module_defaults"
)
_LOOKING = re.compile(
    r"assert|debug|fail|fetch|find|group_by|include_vars|meta|pause|set_fact|setup|slurp|stat|uri|wait_for\w*|\w+_facts"
)
# These roles only fetch files, or take a node apart, so a running node keeps nothing of their variables.
_PASSING = ("download", "reset", "remove-node", "remove_node", "recover_control_plane")
_GIVEN_BY_ANSIBLE = re.compile(
    r"ansible_\w+|inventory_\w+|role_path|playbook_dir|hostvars|vars|item|omit|lookup|q|query"
)


@dataclass(frozen=True)
class Frame:
    """What a play, role, include, block or task adds to the tasks inside it."""

    vars: dict[str, Any]
    when: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Task:
    playbook: str
    hosts: str
    role: str = ""
    frames: tuple[Frame, ...] = ()
    source: int = 0
    """The same for every place from which this task is reached."""
    name: str = ""
    module: str = ""
    args: Any = None
    loop: Any = None
    notifies: bool = False
    only_looks: bool = False
    templates: tuple[Path, ...] = ()
    reads: frozenset[str] = frozenset()
    """The variables in its arguments and templates."""
    gates: frozenset[str] = frozenset()
    """The variables in its conditions."""

    @property
    def variables(self) -> dict[str, Any]:
        return {name: value for frame in self.frames for name, value in frame.vars.items()}

    def within(self, entry: dict[str, Any], **more: Any) -> "Task":
        when = entry.get("when", [])
        frame = Frame((entry.get("vars") or {}) | more, tuple(map(str, when if isinstance(when, list) else [when])))
        return replace(self, frames=(*self.frames, frame)) if frame.vars or frame.when else self


class _RoleLoader(yaml.CSafeLoader):
    pass


_RoleLoader.add_multi_constructor("!", lambda *_: None)


class Tasks:
    def __init__(self, root: Path, playbooks: Iterable[str]) -> None:
        self.roles = root / "roles"
        self.defaults: dict[str, Any] = {}
        self.pinned: dict[str, Any] = {}
        """Role variables, which outrank the inventory."""
        self.facts: dict[str, set[str]] = defaultdict(set)
        """What a run sets, and the variables that it sets each from."""
        self.assigned: set[str] = set()
        """The facts that `set_fact` sets."""
        self.by_system: set[str] = set()
        """The facts that are loaded for the host's operating system."""
        self.installed: dict[str, Any] = {}
        """The results of the checks for an earlier kubeadm run, as they come out on a member."""
        self._load = cache(self._read)
        self.text = cache(lambda file: file.read_text(errors="replace", encoding="utf-8"))
        self.words_in = cache(lambda file: self._words(self.text(file)))
        self._read_variables()
        self.all = [task for name in playbooks for task in self._playbook(root / name, Task(name, ""))]

    def is_unset(self, name: str) -> bool:
        """Whether a name that neither the inventory nor a role's defaults give is surely undefined."""
        return name not in self.facts and not _GIVEN_BY_ANSIBLE.fullmatch(name)

    def _read(self, file: Path) -> Any:
        try:
            return yaml.load(file.read_bytes(), _RoleLoader)
        except yaml.YAMLError as error:
            raise KubestrataError(f"{file} is not valid YAML. Repair the checkout.\n{error}") from None

    def _read_variables(self) -> None:
        files = sorted(self.roles.rglob("*.y*ml"), key=lambda file: ("kubespray_defaults" in file.parts, file))
        for file in files:
            parts = file.relative_to(self.roles).with_suffix("").parts
            if "molecule" in parts or "templates" in parts:
                continue
            if "defaults" in parts or "vars" in parts:
                values = loaded if isinstance(loaded := self._load(file), dict) else {}
                if "main" in parts:
                    (self.defaults if "defaults" in parts else self.pinned).update(values)
                for name, value in values.items() if "main" not in parts else ():
                    self.facts[name] |= references(value)
                    self.by_system.add(name)

    def _playbook(self, file: Path, outer: Task) -> Iterator[Task]:
        for play in self._load(file) or ():
            at = outer.within(play)
            if imported := play.get("import_playbook") or play.get("ansible.builtin.import_playbook"):
                yield from self._playbook(file.parent / imported, at)
                continue
            at = replace(at, hosts=str(play.get("hosts")))
            yield from self._roles(play.get("roles"), at)
            for section in ("pre_tasks", "tasks", "post_tasks"):
                yield from self._tasks(play.get(section), file, at, ())

    def _roles(self, entries: Any, outer: Task, chain: tuple[Path, ...] = ()) -> Iterator[Task]:
        for entry in ({"role": each} if isinstance(each, str) else each for each in entries or ()):
            parameters = {key: value for key, value in entry.items() if key != "role" and not _KEYWORDS.fullmatch(key)}
            name = entry.get("role") or entry["name"]
            yield from self._role(name, "main", outer.within(entry, **parameters), chain)

    def _role(self, name: str, start: str, outer: Task, chain: tuple[Path, ...]) -> Iterator[Task]:
        if name.partition("/")[0] in _PASSING:
            return
        if not (self.roles / name).is_dir():  # a dependency may be named from beside the role that needs it
            name = str(Path(outer.role).parent / name)
        at = replace(outer, role=name)
        for meta in (self.roles / name / "meta").glob("main.y*ml"):
            if meta not in chain:
                yield from self._roles((self._load(meta) or {}).get("dependencies"), at, (*chain, meta))
        for file in (self.roles / name / "tasks").glob(f"{Path(start).with_suffix('')}.y*ml"):
            yield from self._file(file, at, chain)

    def _file(self, file: Path, outer: Task, chain: tuple[Path, ...]) -> Iterator[Task]:
        if file not in chain and not {*_PASSING} & {*file.parts[len(self.roles.parts) :]}:
            yield from self._tasks(self._load(file), file, outer, (*chain, file))

    def _tasks(self, entries: Any, file: Path, outer: Task, chain: tuple[Path, ...]) -> Iterator[Task]:
        for entry in entries or ():
            key = next((key for key in entry if not _KEYWORDS.fullmatch(key)), "")
            module, args = key.rpartition(".")[2], entry.get(key)
            loop = next((entry[key] for key in entry if key == "loop" or key.startswith("with_")), None)
            if module == "block":
                for section in ("block", "rescue", "always"):
                    yield from self._tasks(entry.get(section), file, outer.within(entry), chain)
            elif re.fullmatch(r"(include|import)_(role|tasks)", module):
                item = entry.get("loop_control", {}).get("loop_var", "item")
                for each in loop if isinstance(loop, list) and "with_first_found" not in entry else [None]:
                    # With a list that is not written out, the item is unknown and comes from what the list names.
                    given = {item: each or f"{{{{ lookup({', '.join(sorted(references(loop)))}) }}}}"} if loop else {}
                    yield from self._included(module, args, file, outer.within(entry, **given), chain)
            else:
                yield self._task(entry, module, args, loop, outer.within(entry))

    def _included(self, module: str, args: Any, file: Path, at: Task, chain: tuple[Path, ...]) -> Iterator[Task]:
        """Follows an include. If its name is a template, follows all that it could name, each under that condition."""
        is_role = module.endswith("role")
        name = args if isinstance(args, str) else args["name" if is_role else "file"]
        name = VariableScope(at.frames[-1].vars).best(name) if at.frames else name
        folders = [self.roles] if is_role else [file.parent, self.roles / at.role / "tasks"]
        for folder in dict.fromkeys(folders):
            for found in sorted(folder.glob(_pattern(name))):
                chosen = {"vars": {"_included": name}, "when": f"_included == '{found.relative_to(folder)}'"}
                inner = at.within(chosen) if is_template(name) else at
                if is_role:
                    yield from self._role(str(found.relative_to(folder)), args.get("tasks_from", "main"), inner, chain)
                elif found.is_file():
                    yield from self._file(found, inner, chain)

    def _task(self, entry: dict[str, Any], module: str, args: Any, loop: Any, at: Task) -> Task:
        args = (args if isinstance(args, dict) else {"cmd": args}) | (entry.get("args") or {})
        # `validate` only checks a file before it is written.
        args = {key: value for key, value in args.items() if key != "validate"}
        local = at.variables
        templates = self._templates(at.role, args.get("src") if module == "template" else None, [args, local])
        reads = _through(self._words([args, loop]).union(*map(self.words_in, templates)), local)
        gates = _through(references([f"{{{{ {each} }}}}" for frame in at.frames for each in frame.when]), local)
        for name, value in args.items() if module == "set_fact" else ():
            self.assigned.add(name)
            self.facts[name] |= gates | _through(self._words([value, loop]), local)
            if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
                self.defaults.setdefault(name, value)  # a role's list of its manifests
        if result := entry.get("register"):
            self.facts[result] |= reads
            if module == "stat" and re.search(r"(/kubelet/config\.yaml|/kubelet\.conf)$", str(args.get("path"))):
                self.installed[result] = {"stat": {"exists": True}}
        if "with_dict" in entry and isinstance(loop, str):
            loop = re.sub(r"^\{\{(.*)\}\}$", r"{{ (\1) | dict2items }}", loop)
        return replace(
            at,
            source=id(entry),
            name=str(entry.get("name", module)),
            module=module,
            args=args,
            loop=loop,
            notifies="notify" in entry,
            only_looks=bool(_LOOKING.fullmatch(module)) or (entry.get("changed_when") is False and "register" in entry),
            templates=templates,
            reads=frozenset(reads),
            gates=frozenset(gates),
        )

    def _templates(self, role: str, source: Any, data: Any) -> tuple[Path, ...]:
        names = [_pattern(str(source))] if source else []
        for code in code_in(data):
            for named in re.findall(r"""lookup\(\s*['"][\w.]*template['"],\s*(?:['"]([^'"]+)['"]\s*[,)])?""", code):
                names.append(named or "*")
        folder = self.roles / role / "templates"
        found = (folder.rglob(name.removeprefix("templates/").lstrip("/")) for name in names)
        return tuple(sorted({file for files in found for file in files if file.is_file()}))

    def _words(self, value: Any) -> set[str]:
        """A value's references, and the variables whose names a lookup of `vars` could put together."""
        words = references(value)
        for code in code_in(value):
            if re.search(r"""lookup\(\s*['"][\w.]*vars['"]""", code):
                endings = tuple(re.findall(r"""['"](_\w+)['"]\s*\)""", code))
                words.update(name for name in self.defaults if name.endswith(endings))
        return words


@cache
def tasks_of(root: Path) -> Tasks:
    return Tasks(root, (INSTALL, UPGRADE))


def _pattern(name: str) -> str:
    return re.sub(r"(\{\{.*?\}\})+", "*", name, flags=re.DOTALL)


def _through(words: set[str], local: dict[str, Any]) -> set[str]:
    """Replaces each of a task's own variables by those that it is made of."""
    found, waiting, seen = set(), list(words), set()
    while waiting:
        word = waiting.pop()
        if (name := word.partition(".")[0]) not in local:
            found.add(word)
        elif name not in seen:
            seen.add(name)
            waiting += references(local[name])
    return found
