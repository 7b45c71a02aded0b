"""Everything that uses a private part of Pulumi's SDK. tests/base/test_sdk.py names each part that an SDK has moved."""

import sys
from collections.abc import Awaitable
from typing import Any

import pulumi
from pulumi._types import input_type_types
from pulumi.runtime import config, rpc, settings
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc, resource_pb2
from pulumi.runtime.sync_await import _sync_await

__all__ = ["engine_pb2", "engine_pb2_grpc", "input_type_types", "plugin_pb2", "provider_pb2", "provider_pb2_grpc"]
UNKNOWN = pulumi.output.UNKNOWN
_READ_STATE = "pulumi:pulumi:readStackResourceOutputs"
_PENDING: list[object] = []


def value_of(output: pulumi.Output[Any]) -> Any:
    """Blocks until it is known. A refusal needs its values before anything is registered, so `apply` cannot serve."""
    return finished(output.future())


def finished(work: Awaitable[Any]) -> Any:
    return _sync_await(work)


def is_protected(resource: pulumi.Resource) -> bool:
    """By its own option, or by a parent's."""
    return bool(resource._protect)


def configuration() -> dict[str, Any]:
    """The whole configuration of the running stack. The public API can only be asked for keys by name."""
    return config.get_config_env() | config.CONFIG.get()


def saved_resources(stack: str) -> dict[str, Any]:
    """The type and outputs of a stack's resources, by URN. The engine has this function, and the SDK no wrapper."""
    answer: Any = pulumi.runtime.invoke(_READ_STATE, {"stackName": stack}).value
    return answer.get("outputs") or {}


def unlock_ahead(stack: str) -> None:
    """Has the engine read a stack, and so derive its key from the passphrase, while the program is still importing."""
    if monitor := settings.get_monitor():
        request = resource_pb2.ResourceInvokeRequest(tok=_READ_STATE)
        request.args.update({"stackName": stack})
        _PENDING.append(monitor.Invoke.future(request))  # a call that nothing refers to is cancelled


async def serialized(inputs: dict[str, Any]) -> bytes:
    return bytes((await rpc.serialize_properties(inputs, {})).SerializeToString(deterministic=True))


def stop_tracing() -> None:
    """The SDK logs several lines for each resource, with a blocking call each. The user's own debug lines stay."""
    debug = pulumi.log.debug

    def debug_unless_the_sdks(*arguments: Any, **options: Any) -> None:
        if not sys._getframe(1).f_globals["__name__"].startswith("pulumi."):
            debug(*arguments, **options)

    pulumi.log.debug = debug_unless_the_sdks
