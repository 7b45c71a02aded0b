"""What the three components share: their arguments, their name and their part of the state."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import pulumi

from kubestrata.base import sdk
from kubestrata.base.data import dig, listed
from kubestrata.base.errors import Fault, KubestrataError, Refused, SpecError, dotted
from kubestrata.base.interrupts import end_quietly_if_interrupted
from kubestrata.base.secrets import Secrets, in_namespace
from kubestrata.base.state import Snapshot
from kubestrata.components import state
from kubestrata.components.arguments import Arguments, located
from kubestrata.components.place import Place
from kubestrata.components.shapes import SharedKeys
from kubestrata.spec.load import Spec, load_document
from kubestrata.spec.project import Project
from kubestrata.spec.reader import Located
from kubestrata.spec.strings import SECRET, fill_secrets
from kubestrata.updates.situation import Situation

_IDENTITY, _ARGUMENTS = "identity", "arguments"
# `protect` is for these. The rest is bookkeeping, which comes and goes with ordinary edits.
_PROTECTED = re.compile(r"(record|command/.*|sandbox/.*|vm/.*|release/.*)")
_HAS_NAMES: WeakKeyDictionary[pulumi.Resource, bool] = WeakKeyDictionary()


@dataclass(kw_only=True)
class SharedArgs(SharedKeys):
    file: Spec | None = None
    """From `read_cluster_file`, in place of the file's keys."""


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except KubestrataError as error:
        raise pulumi.RunError(str(error)) from None


def unknown() -> pulumi.Output[Any]:
    return pulumi.Output.from_input(sdk.UNKNOWN)


class Component(pulumi.ComponentResource):
    _TYPE: ClassVar[str]
    _ADDRESS: ClassVar[str]
    """The component's own, and its name where it has the stack to itself."""
    _SECTION: ClassVar[str]
    _KEYS: ClassVar[type]
    """Its arguments that are keys of that section."""
    _OTHERS: ClassVar[tuple[str, ...]] = ()
    """Its further arguments that may be Outputs."""

    def __init__(self, name: str | None, args: SharedArgs, opts: pulumi.ResourceOptions | None) -> None:
        end_quietly_if_interrupted()
        self._title = f"{type(self).__name__} {name or ''}".strip()
        keys = [each.name for kind in (self._KEYS, SharedKeys) for each in fields(kind)]
        self._check(name, args.file, [key for key in keys if getattr(args, key) is not None])
        whole, self._file, self._saved = state.own_state(), args.file, Snapshot()
        self._arguments = Arguments.resolve({key: getattr(args, key) for key in (*keys, *self._OTHERS)}, self._title)
        ours = pulumi.ResourceOptions(depends_on=list(self._arguments.sources), transformations=[self._adjust])
        self._place = Place(self, f"{name}:" if name else "")
        super().__init__(self._TYPE, name or self._ADDRESS, None, pulumi.ResourceOptions.merge(opts, ours))
        self._urn: str = sdk.value_of(self.urn)  # which waits for `depends_on`
        self._is_known = not self._arguments.unknown
        if name:
            self._identify(name, whole)
        else:
            assert args.file
            self._cluster_name, self._saved = args.file.name, whole

    def _check(self, name: str | None, file: Spec | None, keys: list[str]) -> None:
        if file and keys:
            raise KubestrataError(f"{self._title} has a file, so it takes no {listed(keys)}. Put that into the file.")
        if ":" in (name or "") or not (name or file):
            raise KubestrataError(f"{self._title} needs a name without a colon.")
        if _HAS_NAMES.setdefault(state.this_run(), bool(name)) != bool(name):
            raise KubestrataError(f"{self._title} cannot share a stack with a cluster file's own. Use another stack.")

    def _identify(self, name: str, whole: Snapshot) -> None:
        """The engine follows aliases to this Stash, whose output never changes. So it leads to the earlier state."""
        kept = [each for each in whole.resources if f"{self._TYPE}$pulumi:index:Stash::" in each.urn]
        known = {each.outputs["output"]["name"]: each for each in kept if each.name.endswith(f":{_IDENTITY}")}
        wish = self._file.name if self._file else _label(f"{pulumi.get_stack()}-{name}")
        free = next(each for each in (f"{wish}-{n}" if n > 1 else wish for n in count(1)) if each not in known)
        fresh = {"name": free, "project": pulumi.get_project()}
        stash = self._place.stash(_IDENTITY, fresh, pulumi.ResourceOptions(ignore_changes=["input"]))
        identity = sdk.value_of(stash.output) or fresh
        self._cluster_name, self._project_name = identity["name"], identity["project"]
        self._place = replace(self._place, hook_prefix=f"{self._cluster_name}/{self._ADDRESS}/")
        if before := known.get(self._cluster_name):
            urn = before.urn.replace("$pulumi:index:Stash::", "::").removesuffix(f":{_IDENTITY}")
            self._saved = state.part_of(whole, urn, self._ADDRESS)
        if self._arguments.unknown:
            self._fall_back()

    def _fall_back(self) -> None:
        """Declaring nothing would read as deleting everything, so the last update's arguments stand in."""
        places = listed(map(dotted, self._arguments.unknown))
        if not (text := self._saved.outputs(_ARGUMENTS).get("last")):
            if self._saved.keys() - {self._ADDRESS, _IDENTITY, _ARGUMENTS}:
                raise Refused(f"{self._title} cannot be planned while {places} is unknown. Use `up --skip-preview`.")
            pulumi.log.info(f"It is planned during the update, when {places} is known.", self)
            return
        last, self._is_known = Arguments.from_saved(text), True
        if pulumi.runtime.is_dry_run() and self._arguments.completed_by(last):
            pulumi.log.info(f"This preview takes {places} to stay as it is. The update plans again.", self)
        else:
            pulumi.log.warn(f"Its changes cannot be shown, or made, until {places} is known.", self)
            self._arguments = last

    def _remember(self) -> None:
        """Saves the arguments. Call it once nothing has refused them."""
        if self._place.prefix:
            options = pulumi.ResourceOptions(parent=self)
            holder = pulumi.ComponentResource("kubestrata:index:Arguments", self._place.name(_ARGUMENTS), None, options)
            holder.register_outputs({"last": pulumi.Output.secret(self._arguments.as_saved())})

    def _adjust(self, args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        """Pulumi hands an alias down by the parent's name, and our resources are named by their address."""
        if not self._place.prefix or not args.name.startswith(self._place.prefix):
            return None
        address, more = self._place.address(args.name), pulumi.ResourceOptions()
        if not args.type_.startswith("kubernetes:") and not _PROTECTED.fullmatch(address):
            more.protect = False if isinstance(args.resource, pulumi.CustomResource) else None
        before = self._saved.get(address) if address not in (_IDENTITY, _ARGUMENTS) else None
        if before and not (
            before.urn.startswith(self._urn.rpartition("::")[0]) and before.urn.endswith(f"::{args.name}")
        ):
            more.aliases = [before.urn]
        return pulumi.ResourceTransformationResult(args.props, pulumi.ResourceOptions.merge(args.opts, more))

    def _document(self, **more: Any) -> Located:
        """The arguments as a cluster file."""
        values = self._arguments.values
        section = {each.name: values[each.name] for each in fields(self._KEYS) if each.name in values}
        shared = {each.name: values[each.name] for each in fields(SharedKeys) if each.name in values}
        return located({self._SECTION: section, **shared, **more}, self._title)

    def _load(self, document: Located, name: str) -> Spec:
        try:
            spec = load_document(Path.cwd(), document, name)
        except SpecError as error:
            raise SpecError(self._as_an_argument(fault, document) for fault in error.faults) from None
        for warning in spec.warnings:
            pulumi.log.warn(str(self._as_an_argument(warning, document)), self)
        return spec

    def _as_an_argument(self, fault: Fault, document: Located) -> Fault:
        if fault.line or fault.key[:1] != (self._SECTION,):
            return fault
        is_secret = SECRET.fullmatch(str(dig(document.plain(), *fault.key)))
        hint = " If it need not be secret, use pulumi.Output.unsecret." if is_secret else ""
        return replace(fault, key=fault.key[1:], message=fault.message + hint)

    def _secret_argument(self, key: str) -> str | None:
        """The value of one of `_OTHERS`."""
        secrets = Secrets("", in_namespace(sdk.configuration()) | self._arguments.secrets, has_cli=False)
        value: str | None = fill_secrets(self._arguments.values.get(key), secrets.require)
        return value

    def _situation(self, spec: Spec, secrets: Mapping[str, str | None], saved: Snapshot) -> Situation:
        stored = in_namespace(sdk.configuration()) | {key: value for key, value in secrets.items() if value}
        known = spec.secrets(stored, has_cli=not self._place.prefix)
        return Situation(Project(spec.root), spec, known, saved, pulumi.log, pulumi.runtime.is_dry_run())

    def _owner(self, spec: Spec) -> str:
        return f"{self._project_name if self._place.prefix else pulumi.get_project()}/{spec.original_name}"


def _label(text: str) -> str:
    """A name as a cluster file could have it."""
    label = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40].rstrip("-")
    return label if label == text else f"{label}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")
