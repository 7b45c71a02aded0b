"""The resource provider protocol, for `local.Command`."""

import secrets
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2

from kubestrata.base.data import Object
from kubestrata.base.sdk import engine_pb2, plugin_pb2, provider_pb2, provider_pb2_grpc
from kubestrata.base.state import WIRE_UNKNOWN
from kubestrata.command_plugin import inputs, process
from kubestrata.command_plugin.values import differences, has_unknown, revealed

TYPE = "command:local:Command"
VERSION = "1.2.1"


class CommandProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version=VERSION)

    def CheckConfig(self, request: Any, context: Any) -> Any:
        return provider_pb2.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any, context: Any) -> Any:
        return provider_pb2.DiffResponse()

    def Configure(self, request: Any, context: Any) -> Any:
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True, acceptResources=True)

    def Cancel(self, request: Any, context: Any) -> Any:
        self.cancel()
        return empty_pb2.Empty()

    def Invoke(self, request: Any, context: Any) -> Any:
        _refuse(request.tok, context)

    def Check(self, request: Any, context: Any) -> Any:
        _name(request.urn, context)
        news = inputs.declared(_read(request.news))
        failures = [provider_pb2.CheckFailure(property=key, reason=reason) for key, reason in inputs.faults(news)]
        return provider_pb2.CheckResponse(inputs=_struct(news), failures=failures)

    def Diff(self, request: Any, context: Any) -> Any:
        olds, news = inputs.declared(_read(request.old_inputs)), inputs.declared(_read(request.news))
        # Adding or removing `triggers` replaces the resource. If only their values change, the SDK requests that.
        changes = {
            path: provider_pb2.PropertyDiff(kind=f"{kind}_REPLACE" if path == "triggers" else kind)  # type: ignore[arg-type,unused-ignore]
            for path, kind in differences(olds, news)
        }
        return provider_pb2.DiffResponse(
            changes=provider_pb2.DiffResponse.DIFF_SOME if changes else provider_pb2.DiffResponse.DIFF_NONE,
            diffs=list(changes),
            replaces=["triggers"] if "triggers" in changes else [],
            detailedDiff=changes,
            hasDetailedDiff=True,
        )

    def Create(self, request: Any, context: Any) -> Any:
        identifier = _name(request.urn, context) + secrets.token_hex(4)
        state = _read(request.properties) | {"stdout": "", "stderr": ""}
        if request.preview:
            state |= {"stdout": WIRE_UNKNOWN, "stderr": WIRE_UNKNOWN}
        else:
            state |= self._run(state.get("create"), state, request, context)
        return provider_pb2.CreateResponse(id=identifier, properties=_struct(state))

    def Read(self, request: Any, context: Any) -> Any:
        _name(request.urn, context)
        return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Update(self, request: Any, context: Any) -> Any:
        olds, news = revealed(_read(request.olds)), _read(request.news)
        previous = {stream: olds.pop(stream, "") for stream in ("stdout", "stderr")}
        state = news | previous
        if not request.preview:
            state |= self._run(state.get("update", state.get("create")), state, request, context)
        # As in pulumi-command, the preview keeps the old outputs if the only change is a newly added input.
        elif has_unknown(news) or any(revealed(news.get(key)) != old for key, old in olds.items()):
            state |= dict.fromkeys(previous, WIRE_UNKNOWN)
        return provider_pb2.UpdateResponse(properties=_struct(state))

    def Delete(self, request: Any, context: Any) -> Any:
        _name(request.urn, context)
        state = _read(request.properties)
        self._run(state.get("delete"), state, request, context)
        return empty_pb2.Empty()

    def _run(self, script: Any, state: Object, request: Any, context: Any) -> Object:
        if revealed(script) is None:
            return {}
        deadline = time.monotonic() + (request.timeout or float("inf"))

        def log(line: str) -> None:
            message = engine_pb2.LogRequest(severity=engine_pb2.INFO, message=line, urn=request.urn, ephemeral=True)
            # The command goes on if the engine no longer listens.
            with suppress(grpc.RpcError):
                self._engine.Log(message)

        def stopped() -> bool:
            return self._cancelled.is_set() or not context.is_active() or time.monotonic() > deadline

        try:
            return process.run(revealed(script), revealed(state), log, stopped)
        except process.CommandFailed as error:
            _fail(str(error), context)


def _name(urn: str, context: Any) -> str:
    """Returns the resource's name from its URN. Fails the request if the type is not `local.Command`."""
    _, _, types, name = urn.split("::", 3)
    if (own_type := types.rpartition("$")[2]) != TYPE:
        _refuse(own_type, context)
    return name


def _refuse(token: str, context: Any) -> NoReturn:
    _fail(f"kubestrata's stand-in command plugin serves only {TYPE}, not {token}. {inputs.WAY_OUT}", context)


def _fail(message: str, context: Any) -> NoReturn:
    context.abort(grpc.StatusCode.UNKNOWN, message)
    raise AssertionError("abort returned")


def _read(struct: Any) -> Object:
    return dict(json_format.MessageToDict(struct))


def _struct(properties: Object) -> Any:
    struct = struct_pb2.Struct()
    struct.update(properties)
    return struct
