"""The resource that 0.1.0 saved halfway through adopting a release. The next update turns it into the release's Stash.

A refresh may read it before that.
"""

from typing import Any

from pulumi import dynamic


class AdoptedReleaseProvider(dynamic.ResourceProvider):
    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, props)

    def delete(self, id_: str, _props: dict[str, Any]) -> None:
        raise RuntimeError(f"release/{id_} is half adopted. Run `kubestrata up` or `kubestrata destroy`.")
