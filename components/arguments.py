"""Turns a component's arguments into what a cluster file would hold, so that the same rules check both."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path, PurePath
from typing import Any, Self

import pulumi

from kubestrata.base import sdk
from kubestrata.base.data import Object, dig
from kubestrata.base.errors import Fault, KeyPath, KubestrataError, SpecError, dotted
from kubestrata.spec.load import Spec, load_file
from kubestrata.spec.reader import Bare, Located
from kubestrata.spec.strings import has_no_literal, literal

_UNKNOWN = object()


def read_cluster_file(file: str) -> Spec:
    """Reads and checks a cluster file, for the argument `file`. Paths start at the program's folder."""
    try:
        return load_file(Path.cwd(), file)
    except KubestrataError as error:
        raise pulumi.RunError(str(error)) from None


@dataclass
class Arguments:
    """Plain data. A secret Output has become a `${secret.KEY}`, and so is kept and masked like any other secret."""

    values: Object = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    unknown: list[KeyPath] = field(default_factory=list)
    """The places of the Outputs that have no value yet. `values` lacks them."""
    sources: set[pulumi.Resource] = field(default_factory=set)
    """The resources whose outputs were used."""

    @classmethod
    def resolve(cls, given: Mapping[str, Any], place: str) -> Self:
        """Blocks until each Output has its value, since a refusal must come before the first resource."""
        found = cls()
        found.values = sdk.finished(found._plain({k: v for k, v in given.items() if v is not None}, (), place))
        return found

    async def _plain(self, value: Any, key: KeyPath, place: str, origin: str = "program") -> Any:
        """`origin` is the program's own text, an `output`, or a `secret` one."""
        if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
            output = pulumi.Output.from_input(value)
            self.sources |= await output.resources()
            if not await output.is_known():
                self.unknown.append(key)
                return _UNKNOWN
            origin = "secret" if origin == "secret" or await output.is_secret() else "output"
            return await self._plain(await output.future(), key, place, origin)
        if isinstance(value, Mapping):
            items = {str(k): await self._plain(v, (*key, str(k)), place, origin) for k, v in value.items()}
            return {name: item for name, item in items.items() if item is not _UNKNOWN}
        if isinstance(value, list | tuple):
            entries = [await self._plain(item, (*key, n), place, origin) for n, item in enumerate(value)]
            return [None if item is _UNKNOWN else item for item in entries]
        value = value.value if isinstance(value, Enum) else value
        if isinstance(value, str | PurePath | IPv4Address | IPv4Network):
            return self._text(str(value), key, origin)
        if value is not None and not isinstance(value, int | float):
            problem = f"is a {type(value).__name__}. Give text, a number, a boolean, a list or a dict."
        elif value is not None and origin == "secret":
            problem = "is a secret, and only text can be kept secret. Use .apply(str), or pulumi.Output.unsecret."
        else:  # the engine makes every number a float
            return int(value) if origin == "output" and isinstance(value, float) and value.is_integer() else value
        raise SpecError([Fault(key, problem, place)])

    def _text(self, text: str, key: KeyPath, origin: str) -> str:
        """What an Output brings stays text, whatever `${…}` it holds."""
        if origin == "program":
            return text
        if not text or (origin == "output" and not has_no_literal(text)):
            return literal(text)
        word = re.sub(r"[^a-z0-9]+", "_", str(key[-1]).lower())
        name = f"{word}_{hashlib.sha256(dotted(key).encode()).hexdigest()[:8]}"
        self.secrets[name] = text
        return f"${{secret.{name}}}"

    def as_saved(self) -> str:
        return json.dumps({"values": self.values, "secrets": self.secrets})

    @classmethod
    def from_saved(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def completed_by(self, last: "Arguments") -> bool:
        """Gives each unknown place the value that it had. Returns False, and changes nothing, if one had none."""
        if any(dig(last.values, *key) is None for key in self.unknown):
            return False
        for *path, end in self.unknown:
            dig(self.values, *path)[end] = dig(last.values, *path, end)
        self.secrets = last.secrets | self.secrets
        return True


def located(value: Any, place: str) -> Located:
    if isinstance(value, dict):
        return Located({name: located(item, place) for name, item in value.items()}, place, 0)
    if isinstance(value, list):
        return Located([located(item, place) for item in value], place, 0)
    return Located(Bare.of(json.dumps(value), value) if isinstance(value, int | float) else value, place, 0)
