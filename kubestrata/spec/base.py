"""What every model of the cluster file shares: strictness about keys, and the common value types."""

import re
from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from kubestrata.spec.reader import Bare

_FEW_WORDS = 100
_words_left: ContextVar[float] = ContextVar("words_left", default=float("inf"))


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for a refused key's value, so that the error can offer the keys that are valid there."""

    valid: tuple[str, ...]


class Model(BaseModel):
    """Numbers and booleans arrive as typed (see `Bare`), and each field's type decides how they are read."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        valid = _valid_keys(cls)
        return {
            key: value if key in valid else UnknownKey(valid)
            for key, value in data.items()
            if value is not None or key not in valid
        }

    @classmethod
    def accepts(cls, values: dict[str, Any]) -> bool:
        with suppress(ValidationError):
            return cls.model_validate(values) is not None
        return False

    def overridden(self, other: "Model") -> Self:
        """A copy with the keys that `other` sets: mappings merge and lists replace."""
        return self.model_copy(
            update={key: _overlay(getattr(self, key), getattr(other, key)) for key in other.model_fields_set}
        )


@cache
def _valid_keys(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())


def _overlay(base: Any, top: Any) -> Any:
    if isinstance(base, Model) and isinstance(top, Model):
        return base.overridden(top)
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in top.items()}
    return top


def nearest(word: str, known: Any) -> str:
    """Returns ` Did you mean …?` if one of `known` is close to `word`, and otherwise an empty string."""
    from difflib import get_close_matches

    if not (isinstance(known, Sized) and len(known) <= _FEW_WORDS):
        if _words_left.get() <= 0:
            return ""
        known = list(known)
        _words_left.set(_words_left.get() - max(len(known), _FEW_WORDS))
    matches = get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


@contextmanager
def bounded_hints(words: int = 2000) -> Iterator[None]:
    """Limits how many words `nearest` searches in long lists. Without it, many faults would take quadratic time."""
    token = _words_left.set(words)
    try:
        yield
    finally:
        _words_left.reset(token)


def free(data: Any, key: str = "", parent: str = "") -> Any:
    """Converts numbers and booleans as Helm and Ansible do, but keeps the spelling of labels, names and versions."""
    if isinstance(data, dict):
        return {name: free(item, name, key) for name, item in data.items()}
    if isinstance(data, list | tuple):
        return [free(item, key, parent) for item in data]
    if not isinstance(data, Bare):
        return data
    altered = str(data.value).lower() != data.lower()
    names_a_version = re.search(r"(version|tag)$", key, re.IGNORECASE) and not isinstance(data.value, bool)
    is_label = re.search(r"(labels|annotations|nodeselector)$", parent, re.IGNORECASE) and key != "enabled"
    return str(data) if is_label or (altered and (names_a_version or key == "name")) else data.value


def matching(pattern: str, expected: str) -> AfterValidator:
    """Checks text against a pattern, with an error in words."""
    compiled = cache(lambda: re.compile(pattern, re.ASCII))

    def check(text: str) -> str:
        if not compiled().fullmatch(text):
            raise ValueError(f"{text!r} is not {expected}.")
        return text

    return AfterValidator(check)


def _seconds(value: Any) -> int:
    if isinstance(value, int):
        return value
    match = re.fullmatch(r"(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s?)?", str(value).replace(" ", ""), re.ASCII)
    if not match or not any(match.groups()):
        raise ValueError(f"{value!r} is not a duration such as 90s, 10m or 1h30m.")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return days * 86400 + hours * 3600 + minutes * 60 + seconds


_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"({_LABEL}(\.{_LABEL})*/)?{_WORD}"
LABEL_VALUE = rf"({_WORD})?"
SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

FreeMapping = Annotated[dict[str, Any], BeforeValidator(lambda data: free({} if data is None else data))]
Text = Annotated[str, SCALAR]
DnsLabel = Annotated[str, matching(_LABEL, "a name of at most 63 lower-case letters, digits and inner hyphens")]
DnsName = Annotated[str, matching(rf"{_LABEL}(\.{_LABEL})*", "a name of lower-case letters, digits, hyphens and dots")]
Host = Annotated[str, matching(r"[A-Za-z0-9:][-\w.:]*", "a host name or an IP address")]
Labels = dict[
    Annotated[str, matching(LABEL_KEY, "a label key such as tier or example.net/tier")],
    Annotated[str, matching(LABEL_VALUE, "a label value: up to 63 letters, digits and inner - _ ."), SCALAR],
]
Version = Annotated[
    str,
    matching(r"[vV]?\d{1,4}\.\d{1,4}\.\d{1,4}", "a full version such as 1.35.4"),
    AfterValidator(lambda text: text.lstrip("vV")),
]
Seconds = Annotated[int, BeforeValidator(_seconds), WithJsonSchema({"type": ["string", "integer"]})]
