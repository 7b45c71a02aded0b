"""Small states in the shapes that the providers write, and what importing them comes to."""

import json

from hypothesis import strategies as st

from kubestrata.importing.move import make_draft
from kubestrata.importing.writing import write_draft
from kubestrata.spec.declare.section import declare
from kubestrata.spec.load import load_file
from kubestrata.spec.strings import fill_secrets


def block(address, sensitive=(), instance=(), **attributes):
    kind, name = address.split(".")
    marks = [
        [
            {"type": "index", "value": {"value": s}} if isinstance(s, int) else {"type": "get_attr", "value": s}
            for s in path
        ]
        for path in sensitive
    ]
    instances = [{"attributes": attributes, "sensitive_attributes": marks, **dict(instance)}]
    return {"mode": "managed", "type": kind, "name": name, "instances": instances}


def named(name, namespace=None, **more):
    return [{"name": name, "namespace": namespace, "uid": "1", **more}]


def release(name="dns", *, given=None, provider=3, **attributes):
    """`given` is what Helm recorded."""
    about = {"chart": "external-dns", "version": "1.15.0", "values": given is not None and json.dumps(given)}
    usual = {"chart": "external-dns", "repository": "https://charts.example.net/dns", "namespace": "dns"}
    metadata = about if provider == 3 else [about]
    return block(f"helm_release.{name}", name=name, metadata=metadata, **usual | attributes)


def manifest(name, body, sensitive=()):
    return block(f"kubernetes_manifest.{name}", sensitive, manifest={"value": body, "type": ["object", {}]})


def state(*blocks):
    return {"version": 4, "resources": list(blocks)}


class Imported:
    """The files as they are written, and as they read back."""

    def __init__(self, folder, *blocks, name="lab", **sources):
        folder.mkdir(exist_ok=True)
        (folder / "terraform.tfstate").write_text(json.dumps(state(*blocks)))
        self.root = folder / "site"
        self.draft = make_draft(name, self.root, states=[folder], **sources)
        self.apps, self.left = self.draft.apps, dict(self.draft.left)
        if not self.apps:
            return
        write_draft(self.draft)
        spec = load_file(self.root, f"clusters/{name}.yaml")
        declared = declare(spec.apps, self.root, spec.scope)
        self.releases = declared.releases
        self.objects = {address: self._filled(each.body) for address, each in declared.objects.items()}
        self.values = {each.name: self._filled(each.values) for each in declared.releases.values()}
        self.text = "".join(path.read_text("utf-8") for path in self.root.rglob("*.yaml"))

    def _filled(self, data):
        return fill_secrets(data, lambda key: self.draft.secrets[key] or "?")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from(["", "a", "A b", "${x}", "${var.x}", "[", "1"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "value", "a"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def _places(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield data, key
        yield from _places(item)


@st.composite
def damaged(draw, document):
    """With one part missing or replaced by something else."""
    copy = json.loads(json.dumps(document))
    holder, key = draw(st.sampled_from(list(_places(copy))))
    if draw(st.integers(0, 4)):
        holder[key] = draw(JSON)
    else:
        del holder[key]
    return copy
