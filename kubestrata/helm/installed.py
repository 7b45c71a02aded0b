"""Compares a declared release with the chart and the values in Helm's record of it."""

import base64
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kubestrata.base.data import Object
from kubestrata.base.errors import KeyPath, SpecError, dotted
from kubestrata.helm.charts import chart_files, chart_title, unpacked
from kubestrata.helm.revisions import Revision
from kubestrata.spec import reader
from kubestrata.spec.base import free
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.reader import Bare
from kubestrata.spec.strings import SECRET, fill_secrets

ABSENT = object()
_SWITCHES = ("y", "n", "yes", "no", "on", "off")  # Helm makes booleans of these, keys included


def release_values(release: HelmRelease, secret: Callable[[str], str], last: Revision | None) -> Object:
    """Returns the release's values with their secrets filled in.

    A secret or a label is always text in the file. If Helm has the same value as a number or boolean, that type stays.
    """

    def fill(value: Any, live: Any, key: str, parent: str) -> Any:
        if isinstance(value, dict):
            known = live if isinstance(live, dict) else {}
            return {name: fill(item, known.get(name), name, key) for name, item in value.items()}
        if isinstance(value, list):
            others = live if isinstance(live, list) and len(live) == len(value) else [None] * len(value)
            return [fill(item, other, key, parent) for item, other in zip(value, others, strict=True)]
        text = fill_secrets(value, secret)
        if isinstance(live, int | float) and text == json.dumps(live):
            can_only_be_text = SECRET.fullmatch(value) or isinstance(free(Bare.of(text, live), key, parent), str)
            return live if can_only_be_text else text
        return text

    values: Object = fill(release.values, last and last.content.get("config"), "", "")
    return values


def value_differences(values: Object, last: Revision) -> Iterator[str]:
    """Yields where the values differ, but never the values, since nothing tells which live ones are secret."""
    for path, wanted, live in unequal(values, last.content.get("config") or {}, ()):
        how = "is only live" if wanted is ABSENT else "is only in the file" if live is ABSENT else "is another"
        yield f"the value {dotted(path)} {how}"


def unequal(wanted: Any, live: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any, Any]]:
    if isinstance(wanted, dict) and isinstance(live, dict):
        for key in wanted | live:
            yield from unequal(wanted.get(key, ABSENT), live.get(key, ABSENT), (*path, key))
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, pair in enumerate(zip(wanted, live, strict=True)):
            yield from unequal(*pair, (*path, index))
    elif wanted != live or isinstance(wanted, bool) != isinstance(live, bool):
        yield path, wanted, live


def installed_title(last: Revision) -> str:
    return "{name} {version}".format(**last.content["chart"]["metadata"])


def chart_differences(chart: Path, last: Revision, *, defaults_too: bool) -> Iterator[str]:
    """Yields how the chart differs from the installed one. Helm records no subcharts, so they are not compared."""
    installed = last.content["chart"]
    with unpacked(chart) as folder:
        if (wanted := chart_title(folder)) != (live := installed_title(last)):
            yield f"the chart: {wanted} in the file, {live} live"
            return
        files = {file.relative_to(folder).as_posix(): file for file in chart_files(folder)}
        ours = {
            name: _text(file.read_bytes())
            for name, file in files.items()
            if name.startswith("templates/") and not name.startswith("templates/.")
        }
        theirs = {each["name"]: _text(base64.b64decode(each["data"] or "")) for each in installed["templates"] or ()}
        yield from (f"the chart's {name} is another" for name in ours | theirs if ours.get(name) != theirs.get(name))
        if defaults_too and "values.yaml" in files:
            yield from _default_differences(files["values.yaml"], installed.get("values") or {})


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def _default_differences(file: Path, installed: Object) -> Iterator[str]:
    """Yields the defaults that differ. Keys only in Helm's record do not count, as it includes subcharts' defaults."""
    try:
        defaults = reader.parse(file.read_bytes(), file.name).plain()
    except SpecError:
        return  # Helm is more lenient
    for path, wanted, live in unequal(defaults, installed, ()):
        is_switch = any(str(word).lower() in _SWITCHES for word in (*path, wanted))
        if not (wanted is ABSENT or wanted is None or is_switch or _is_number(wanted, live)):
            yield f"the chart's default {dotted(path)} is another"


def _is_number(text: Any, number: Any) -> bool:
    try:
        return bool((text.value if isinstance(text, Bare) else float(text)) == number)
    except (TypeError, ValueError):
        return False
