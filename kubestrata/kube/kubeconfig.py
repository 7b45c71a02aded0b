"""Reads the kubeconfig of a cluster that is already there."""

import base64
import os
from pathlib import Path
from typing import Any

from kubestrata.base.data import Object, map_leaves, without_nulls
from kubestrata.base.errors import KeyPath, KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.kube.client import kubeconfig_text
from kubestrata.spec import reader
from kubestrata.spec.base import nearest
from kubestrata.spec.documents import is_file
from kubestrata.spec.load import Spec
from kubestrata.spec.strings import SECRET
from kubestrata.spec.text import decode

_FILES = ("certificate-authority", "client-certificate", "client-key")
_SWITCHES = ("insecure-skip-tls-verify", "disable-compression", "provideClusterInfo")


def existing_kubeconfig(spec: Spec, secrets: Secrets) -> str:
    """The text that the cluster stack publishes for `cluster.kubeconfig` and `cluster.context`."""
    source = spec.cluster.kubeconfig
    assert source
    if secret := SECRET.fullmatch(source):
        source, folder = f"the secret {secret[1]}", spec.root
        document = reader.parse(secrets.require(secret[1]), source)
    else:
        document, folder = reader.read(spec.root, source), (spec.root / source).parent
    return _flattened(source, document, spec.cluster.context, folder, spec.root)


def given_kubeconfig(given: str, context: str | None, root: Path) -> str:
    """One context of a kubeconfig that a program gives as its text or as its path."""
    if "\n" in given or given.lstrip().startswith("{"):
        source, folder, document = "the kubeconfig", root, reader.parse(given, "the kubeconfig")
    elif is_file(file := root / os.path.expanduser(given)):  # noqa: PTH111 - Path's raises for an unknown user
        source, folder, document = given, file.parent, reader.read(file.parent, file.name)
    else:
        raise KubestrataError("the kubeconfig is neither the path of a file nor a kubeconfig's text. Give either.")
    return _flattened(source, document, context, folder, root)


def read_kubeconfig(file: Path, root: Path) -> str:
    """The current context of a file that the command line names."""
    file = file.absolute()
    return _flattened(str(file), reader.read(file.parent, file.name), None, file.parent, root)


def _flattened(source: str, document: reader.Located, context: str | None, folder: Path, root: Path) -> str:
    try:
        return flatten(document.plain(), context, folder, root)
    except ValueError as error:
        raise KubestrataError(f"{source}: {error}") from None


def flatten(config: Any, chosen: str | None, folder: Path, root: Path) -> str:
    """Returns a kubeconfig of one context with its files inlined, so that no other cluster's keys reach the state."""
    if not isinstance(config, dict) or not config.get("contexts"):
        raise ValueError("is no kubeconfig: it has no contexts. `kubectl config view --raw` prints one.")
    contexts = _by_name(config, "context")
    name = chosen or config.get("current-context") or (next(iter(contexts)) if len(contexts) == 1 else None)
    if not isinstance(name, str):
        raise ValueError(f"has no current context. Set cluster.context to one of: {', '.join(contexts)}.")
    context = _named(config, "context", name)
    cluster = _with_files(_named(config, "cluster", context.get("cluster")), folder)
    user = _with_files(_named(config, "user", context.get("user")), folder)
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise ValueError(f"the cluster of {name} has no server such as https://k8s.example.net:6443. Add it.")
    if "auth-provider" in user:
        raise ValueError(f"the user of {name} has an auth-provider, which is not supported. Use an exec plugin.")
    if "exec" in user:
        user["exec"] = _plugin(user["exec"], folder, root)
    return kubeconfig_text(str(name), context, cluster, user)


def _by_name(config: Object, kind: str) -> dict[str, Any]:
    entries = config.get(f"{kind}s") or []
    if not isinstance(entries, list) or not all(isinstance(each, dict) and "name" in each for each in entries):
        raise ValueError(f"{kind}s must be a list of entries with a name. Fetch the kubeconfig again.")
    return {str(each["name"]): each.get(kind) for each in entries}


def _named(config: Object, kind: str, name: Any) -> Object:
    entries = _by_name(config, kind)
    if not isinstance(name, str) or not isinstance(entries.get(name), dict):
        hint = nearest(str(name), entries.keys() - {str(name)})
        raise ValueError(f"has no {kind} {name}.{hint} Its {kind}s are: {', '.join(entries) or 'none'}.")
    entry: Object = map_leaves(without_nulls(entries[name]), _typed)
    # Drop other extensions: minikube and others note each start time there, which would count as a change.
    extensions = [each for each in entry.pop("extensions", ()) if "client.authentication.k8s.io/exec" in str(each)]
    return entry | ({"extensions": extensions} if extensions else {})


def _typed(path: KeyPath, value: Any) -> Any:
    """Everything in a kubeconfig is text, but for a few switches."""
    return bool(value.value) if path[-1] in _SWITCHES and isinstance(value, reader.Bare) else str(value)


def _with_files(entry: Object, folder: Path) -> Object:
    for key in (*_FILES, "tokenFile"):
        inline = "token" if key == "tokenFile" else f"{key}-data"
        if not (file := entry.pop(key, None)) or entry.get(inline):
            continue
        try:
            content = decode((folder / str(file)).read_bytes(), str(file))
        except OSError as error:
            raise ValueError(
                f"its {key} {file} cannot be read: {error.strerror}. Copy it beside the kubeconfig."
            ) from None
        entry[inline] = content.strip() if key == "tokenFile" else base64.b64encode(content.encode()).decode()
    return entry


def _plugin(plugin: Any, folder: Path, root: Path) -> Object:
    if not isinstance(plugin, dict) or not isinstance(command := plugin.get("command"), str):
        raise ValueError("its exec plugin has no command. Add it.")
    if "/" in command and not command.startswith("/"):
        # kubectl starts such a path at the kubeconfig's folder; the engine runs in the project's root.
        command = f"./{os.path.relpath(folder / command, root)}"
    return plugin | {"command": command}
