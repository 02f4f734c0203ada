"""The handshake, TLS and errors of docs/reference/protocol.md, for any Python engine."""

import base64
import datetime
import json
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.rpc import code_pb2, status_pb2
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_status import rpc_status

PROTOCOL_VERSION = 1

# The stubs are compiled at each start, from the file beside this one.
pb, services = grpc.protos_and_services("engine.proto")
# Message stands for any of pb's classes, which a type checker cannot see.
Message = Any


class Failure(Exception):
    """An error of one of the protocol's kinds. Its message reaches the client."""

    def __init__(self, kind: str, message: str, **fields: str | int) -> None:
        super().__init__(message)
        self.error = pb.Error(kind=f"KIND_{kind}", message=message, **fields)


def log(level: str, message: str, **fields: object) -> None:
    """Adds a line to Tacho's log."""
    print(json.dumps({"@level": level, "@message": message, **fields}), file=sys.stderr)


@asynccontextmanager
async def typed_errors(call: grpc.aio.ServicerContext) -> AsyncIterator[None]:
    """Ends the call with an Error in its status, if the block raises."""
    try:
        yield
    except Failure as failure:
        await _abort(call, failure.error)
    except Exception as exception:  # noqa: BLE001
        log("error", "a call failed", traceback=traceback.format_exc())
        await _abort(call, pb.Error(kind="KIND_INTERNAL", message=repr(exception)))


async def _abort(call: grpc.aio.ServicerContext, error: Message) -> None:
    status = status_pb2.Status(code=code_pb2.UNKNOWN, message=error.message)
    status.details.add().Pack(error)
    await call.abort_with_status(rpc_status.to_status(status))


async def serve(engine: object) -> None:
    """Serves the Engine service until Tacho stops the process, or dies."""
    if os.environ.get("TACHO_PLUGIN") != "engine":
        sys.exit("This is an engine for Tacho to start: name it in an engine block.")
    folder = os.environ["PLUGIN_UNIX_SOCKET_DIR"]
    threading.Thread(target=_exit_with_host, args=[folder], daemon=True).start()

    server = grpc.aio.server(options=[("grpc.max_receive_message_length", 128 << 20)])
    services.add_EngineServicer_to_server(engine, server)
    checks = health.aio.HealthServicer()
    await checks.set("plugin", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    shutdown = grpc.unary_unary_rpc_method_handler(_shut_down)
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(
                "plugin.GRPCController", {"Shutdown": shutdown}
            )
        ]
    )
    socket = os.path.join(folder, "engine")
    credentials, certificate = _mutual_tls()
    server.add_secure_port(f"unix:{socket}", credentials)
    await server.start()
    print(f"1|{PROTOCOL_VERSION}|unix|{socket}|grpc|{certificate}", flush=True)
    await server.wait_for_termination()


async def _shut_down(request: bytes, call: grpc.aio.ServicerContext) -> None:
    os._exit(0)


def _exit_with_host(folder: str) -> None:
    os.read(int(os.environ["TACHO_LIFELINE_FD"]), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _mutual_tls() -> tuple[grpc.ServerCredentials, str]:
    """Returns credentials that admit only Tacho, and the handshake's certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(minutes=1))
        .not_valid_after(now + datetime.timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    secret = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    credentials = grpc.ssl_server_credentials(
        [(secret, certificate.public_bytes(pem))],
        root_certificates=os.environ["PLUGIN_CLIENT_CERT"].encode(),
        require_client_auth=True,
    )
    return credentials, base64.b64encode(certificate.public_bytes(der)).decode().rstrip(
        "="
    )
