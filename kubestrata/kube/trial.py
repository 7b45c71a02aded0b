"""Tries writes on the API server without making them."""

import re
from dataclasses import dataclass

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.kube.live import LiveObjects

_NO_ANSWER = re.compile("failed calling webhook|does not support dry run|conversion webhook|already allocated")
_BY_POLICY = re.compile("admission webhook|ValidatingAdmissionPolicy")
_MISSPELT = re.compile(r"strict decoding error: (.*)", re.DOTALL)


@dataclass(frozen=True)
class Tried:
    """`after` is the object as the server would store it, or None if the server has not said."""

    after: Object | None = None
    rejection: str = ""
    may_pass: bool = False
    """The rejection depends on what else is in the cluster, such as a quota or an account."""
    unknown: str = ""
    dropped: str = ""
    """The fields that the server does not know, and leaves out."""


def another_name(body: Object) -> Object:
    """A body that can be tried while the object of its name is still there."""
    name = body["metadata"]["name"]
    return body | {"metadata": body["metadata"] | {"name": f"x{name[1:]}" if name[0] != "x" else f"y{name[1:]}"}}


@dataclass(frozen=True)
class Trial:
    """Each method takes a body whose kind is served."""

    live: LiveObjects

    def apply(self, body: Object, manager: str) -> Tried:
        try:
            return Tried(self.live.kube.apply(self.live.path_of(body), body, manager, dryRun="All"))
        except ApiError as error:
            return _refused(error)

    def create(self, body: Object) -> Tried:
        return self._lenient("POST", self.live.path_of(body).rpartition("/")[0], body)

    def put(self, body: Object) -> Tried:
        return self._lenient("PUT", self.live.path_of(body), body)

    def _lenient(self, method: str, path: str, body: Object) -> Tried:
        """As with Helm, a field that the server does not know is no error."""
        dropped = ""
        for validation in ("Strict", "Ignore"):
            try:
                after = self.live.kube.request(method, path, body, dryRun="All", fieldValidation=validation)
                return Tried(after, dropped=dropped)
            except ApiError as error:
                if dropped or not (misspelt := _MISSPELT.search(str(error))):
                    return _refused(error)
                dropped = misspelt[1]
        raise AssertionError


def _refused(error: ApiError) -> Tried:
    if error.status == 401:
        raise error
    said = str(error).partition(": ")[2]
    is_a_type_error = "failed to create typed" in said  # the server answers that with 500
    if _NO_ANSWER.search(said) or (error.status not in (400, 403, 404, 413, 422) and not is_a_type_error):
        return Tried(unknown=f"the API server could not try it: {said}")
    return Tried(rejection=said, may_pass=error.status in (403, 404) or bool(_BY_POLICY.search(said)))
