"""The private parts of Pulumi's SDK that kubestrata/base/sdk.py uses. After an upgrade, a failure names the part."""

import inspect
import pkgutil

import pytest

from kubestrata.base.state import WIRE_UNKNOWN

# Each with the parameters that we pass, if we call it.
PARTS = {
    "pulumi._types:input_type_types": ["input_type_cls"],
    "pulumi.output:UNKNOWN": None,
    "pulumi.runtime.config:CONFIG.get": None,
    "pulumi.runtime.config:get_config_env": [],
    "pulumi.runtime.proto.engine_pb2:LogRequest": None,
    "pulumi.runtime.proto.engine_pb2_grpc:EngineStub": None,
    "pulumi.runtime.proto.plugin_pb2:PluginInfo": None,
    "pulumi.runtime.proto.provider_pb2:CheckResponse": None,
    "pulumi.runtime.proto.provider_pb2_grpc:ResourceProviderServicer": None,
    "pulumi.runtime.rpc:serialize_properties": ["inputs", "property_deps"],
    "pulumi.runtime.proto.resource_pb2:ResourceInvokeRequest": None,
    "pulumi.runtime.settings:get_monitor": [],
    "pulumi.runtime.sync_await:_sync_await": ["awaitable"],
    "pulumi.runtime:invoke": ["tok", "props"],
}


def find(part):
    try:
        return pkgutil.resolve_name(part)
    except (ImportError, AttributeError):
        pytest.fail(f"Pulumi's SDK no longer has {part}. Change kubestrata/base/sdk.py.", pytrace=False)


@pytest.mark.parametrize(("part", "parameters"), PARTS.items())
def test_the_sdk_has_the_part(part, parameters):
    found = find(part)
    if parameters:
        missing = set(parameters) - inspect.signature(found).parameters.keys()
        assert not missing, f"{part} no longer takes {missing}. Change kubestrata/base/sdk.py."


def test_an_unknown_value_is_spelt_as_we_read_it():
    assert find("pulumi.runtime.rpc:UNKNOWN") == WIRE_UNKNOWN


def test_a_resource_still_notes_whether_it_is_protected():
    assert "self._protect = opts.protect" in inspect.getsource(find("pulumi:Resource.__init__"))


def test_the_sdk_still_traces_through_the_function_that_we_replace():
    source = inspect.getsource(find("pulumi.runtime.resource"))
    assert "log.debug(" in source, "stop_tracing in kubestrata/base/sdk.py no longer has any effect."
