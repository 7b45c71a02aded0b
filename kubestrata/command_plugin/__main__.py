"""Serves the plugin to the engine that started it."""

import argparse
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from kubestrata.base.sdk import engine_pb2_grpc, provider_pb2_grpc
from kubestrata.command_plugin.provider import CommandProvider

# The message size limit matches the engine's, because a command's whole output travels in one message.
_OPTIONS = [("grpc.max_receive_message_length", 400 << 20), ("grpc.enable_http_proxy", 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description="A Pulumi resource plugin. The engine starts it.")
    parser.add_argument("engine", help="the engine's address")
    parser.add_argument("--tracing")
    parser.add_argument("--otel-endpoint")
    address = parser.parse_known_args()[0].engine

    engine = engine_pb2_grpc.EngineStub(grpc.insecure_channel(address, _OPTIONS))  # type: ignore[no-untyped-call,unused-ignore]
    provider = CommandProvider(engine)
    # Threads start on demand. The limit exceeds the number of concurrent commands, so a Cancel always gets a thread.
    server = grpc.server(ThreadPoolExecutor(1024), options=_OPTIONS)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()

    parent = os.getppid()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(port, flush=True)
        while os.getppid() == parent:
            time.sleep(0.5)
    except KeyboardInterrupt:
        pass
    provider.cancel()
    server.stop(1).wait()
    sys.stderr.flush()
    # Exit without joining the threads: one may still wait on pipes that a command's children hold open.
    os._exit(0)


if __name__ == "__main__":
    main()
