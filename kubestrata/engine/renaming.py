"""Gives a cluster another name: its file first, then its stacks. Nothing outside the project and its state changes."""

import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from kubestrata.backend import copies, locks
from kubestrata.backend.renaming import renamed
from kubestrata.backend.stored import StoredStack
from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.engine.session import Session
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.spec import reader
from kubestrata.spec.base import DnsLabel
from kubestrata.spec.documents import extends
from kubestrata.spec.load import LAYERS
from kubestrata.spec.project import Project
from kubestrata.spec.text import decode, read_bytes


def rename(project: Project, old: str, new: str) -> str:
    """Returns the cluster's file. A second run finishes one that was cut short."""
    is_begun = new in project.cluster_names and old not in project.cluster_names
    if not (is_begun and (project.original_name(new) != new or any(project.root.glob(f"Pulumi.{old}-*.yaml")))):
        _rename_file(Session.open(project, old), new)
    session = Session.open(project := Project(project.root), new)
    for layer in LAYERS:
        stack = session.stack(layer)
        former = StoredStack(project, f"{old}-{layer}", stack.variables)
        if former.is_in_backend:
            former.pulumi("stack", "rename", stack.name)
        if former.settings_file.exists():
            former.settings_file.rename(stack.settings_file)
        if stack.exists:
            with stack.edited_state() as deployment:
                deployment |= renamed(deployment, old, new)
    copies.keep(project)
    copies.discard(project, [f"{old}-{layer}" for layer in LAYERS])
    return project.cluster_file(new)


def _rename_file(session: Session, new: str) -> None:
    project, spec = session.project, session.spec
    _require_possible(session, new)
    file = Path(project.cluster_file(spec.name))
    target = file.with_stem(new) if file.stem == spec.name else file
    for other in project.cluster_names:
        if extends(project.root, project.cluster_file(other), file):
            raise KubestrataError(f"{other} extends {file}. Move what they share into a file outside clusters/ first.")
    if target != file and (project.root / target).exists():
        raise KubestrataError(f"{target} is there already. Choose another name, or move that file away.")
    text = _edited(decode(read_bytes(project.root, str(file)), str(file)), str(file), new, spec.original_name)
    (draft := project.make_private() / "renamed.yaml").write_text(text, encoding="utf-8", newline="")
    draft.replace(project.root / file)
    (project.root / file).rename(project.root / target)


def _require_possible(session: Session, new: str) -> None:
    project, old = session.project, session.spec.name
    try:
        TypeAdapter(DnsLabel).validate_python(new)
    except ValidationError:
        raise KubestrataError(f"{new!r} cannot name a cluster. Use lower-case letters, digits and dashes.") from None
    if new in project.cluster_names:
        raise KubestrataError(f"there is a cluster {new} already. Choose another name.")
    for layer in LAYERS:
        stack = session.stack(layer)
        locks.require_free(stack.saved)
        saved = stack.snapshot(decrypted=True)  # which proves the passphrase
        require_no_restore(old, saved)
        if saved.is_busy:
            raise KubestrataError(f"an `up` of {stack.name} was interrupted. Run `kubestrata unlock {old}` and `up`.")
        taken = StoredStack(project, f"{new}-{layer}", stack.variables)
        if taken.is_in_backend or taken.settings_file.exists():
            raise KubestrataError(
                f"there is a stack {taken.name} already. Choose another name; or, if that stack is empty, remove it "
                f"with `pulumi stack rm {taken.name}`."
            )


def _edited(text: str, file: str, new: str, original: str) -> str:
    """The file with its names set. Its comments and the rest of its text stay."""
    document = reader.parse(text, file)
    wanted = {"name": new} if document.child("name") else {}
    wanted |= {"original_name": original} if original != new else {}
    lines, end = text.splitlines(keepends=True), "\r\n" if "\r\n" in text else "\n"
    first = next((number for number, line in enumerate(lines) if re.match(r"\s*[^\s#%-]", line)), len(lines))
    rest = (line for line in lines[first:] if not re.match(r"(original_)?name *:", line))
    result = "".join([*lines[:first], *(f"{key}: {value}{end}" for key, value in wanted.items()), *rest])
    others = {key: value for key, value in document.plain().items() if key not in ("name", "original_name")}
    try:
        if reader.parse(result, file).plain() == others | wanted:
            return result
    except SpecError:
        pass
    raise KubestrataError(f"{file} cannot be edited safely. Write each top-level key at the start of its own line.")
