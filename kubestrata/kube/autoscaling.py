"""The workloads whose replicas are left to an autoscaler."""

from collections.abc import Iterable

from kubestrata.base.data import Object
from kubestrata.spec.declare.model import address_of, make

AUTOSCALERS = "/apis/autoscaling/v2/horizontalpodautoscalers"


def scaled(autoscalers: Iterable[Object]) -> dict[str, Object]:
    """The workloads that these autoscalers scale, by address."""
    targets = (
        make(target.get("apiVersion", "apps/v1"), target["kind"], target["name"], each["metadata"]["namespace"])
        for each in autoscalers
        if {"kind", "name"} <= set(target := (each.get("spec") or {}).get("scaleTargetRef") or {})
    )
    return {address_of(target): target for target in targets}
