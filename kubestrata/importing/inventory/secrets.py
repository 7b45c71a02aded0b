"""Moves passwords, tokens and vaulted values out of an inventory's variables."""

import re
from typing import Any

from kubestrata.base.data import leaves
from kubestrata.importing.draft import Draft
from kubestrata.importing.inventory.layers import VariableLayers
from kubestrata.importing.inventory.listing import VAULTED

_SENSITIVE_NAME = re.compile(
    r"vault_.*|(.*[-_.])?(pwd?|psk|auth|authorization|credentials?|bgppeers)"
    r"|.*((?<!by)pass(word|wd|phrase)?|(?<!tls_)(?<!pull_)secret|token)s?"
    r"|.*(api|access|secret|private|certificate|encryption|ipsec|client|account|license|auth|activation)"
    r"[-_]?key([-_]?data)?",
    re.IGNORECASE,
)
_SENSITIVE_TEXT = re.compile(r"PRIVATE KEY-----|://[^\s/:@]*:[^\s/]+@|(pass(word)?|token|secret)=[^\s{]", re.IGNORECASE)
_KEY_FILE = re.compile(r"[~/][-\w./]*\.(pem|key)")
_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_LITERAL = re.compile(r"\{\{\s*['\"]|\b(default|d)\(\s*['\"][^'\"]")
_FIRST_NAME = re.compile(r"\{\{\s*(\w+)\s*(?:\||\}\})")


def hide_secrets(draft: Draft, layers: VariableLayers) -> None:
    """Replaces sensitive values with `${secret.KEY}`, and escapes text that would be read as a substitution."""
    found = (leaf for _, layer in layers for leaf in leaves(layer) if isinstance(leaf[1], str))
    texts = [(tuple(part for part in path if isinstance(part, str)), text) for path, text in found]
    named = {word for path, text in texts if _has_sensitive_name(path) for word in _FIRST_NAME.findall(text)}

    def hidden(path: tuple[str, ...], value: Any) -> Any:
        if isinstance(value, dict):
            # A `value` is judged by the `name` beside it, as in a container's env: {name: DB_PASSWORD, value: …}.
            return {k: hidden((*path, str(value.get("name", k)) if k == "value" else k), v) for k, v in value.items()}
        if isinstance(value, list):
            return [hidden(path, item) for item in value]
        if value == VAULTED:
            return unknown(path, "ansible-vault encrypts it")
        if value in (None, "") or isinstance(value, bool):
            return value
        text, by_name = str(value), _has_sensitive_name(path) or path[-1] in named
        outside = _TEMPLATE.sub("", text)
        by_name = by_name and not _KEY_FILE.fullmatch(outside)
        if text.lower() not in ("true", "false", "yes", "no") and (by_name or _SENSITIVE_TEXT.search(outside)):
            if outside == text:
                return draft.secret("_".join(path), text)
            if outside.strip() or _LITERAL.search(text):
                return unknown(path, "it is a template that holds a secret, and no template is evaluated")
        if isinstance(value, str):
            value = re.sub(r"\$(?=\{(cluster\.name|var\.[\w-]+)\})", "$$", value).replace(
                "${secret.", "{{ '$' }}{secret."
            )
        return value

    def unknown(path: tuple[str, ...], why: str) -> str:
        # Two unknown values must not share a key.
        key, number = "_".join(path), 1
        before = set(draft.secrets)
        while (reference := draft.secret(key if number == 1 else f"{key}_{number}", None)) and set(
            draft.secrets
        ) == before:
            number += 1
        draft.left.append((f"the value of {'.'.join(path)}", f"{why}. It is now {reference}, which needs its value"))
        return reference

    layers.rewrite(lambda name, value: hidden((name,), value))
    defined = {name for _, layer in layers for name in layer}
    for name in sorted({word for _, text in texts for word in re.findall(r"\{\{\s*(vault_\w+)", text)} - defined):
        layers.groups["all"][name] = unknown((name,), "no file that could be read sets it")


def _has_sensitive_name(path: tuple[str, ...]) -> bool:
    return bool(_SENSITIVE_NAME.fullmatch(path[-1]))
