"""Calls the gRPC API of a cluster, knowing only its .proto files."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .build import SOURCE
from .cluster import CONTROLLER, Cluster
from .launcher import Json, Word
from .waiting import LIMIT

PROTOS = ["rankd/v1/controller.proto"]
HAS_GRPC_PROTOS = Path("/usr/share/grpc-proto").is_dir()
if HAS_GRPC_PROTOS:
    PROTOS += ["grpc/health/v1/health.proto", "grpc/reflection/v1/reflection.proto",
               "grpc/reflection/v1alpha/reflection.proto"]
needs_grpc_protos = pytest.mark.skipif(not HAS_GRPC_PROTOS, reason="needs the package grpc-proto")


@functools.cache
def messages() -> Any:
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(["protoc", f"-I{SOURCE}/proto", "-I/usr/share/grpc-proto", f"-o{file.name}",
                        "--include_imports", *PROTOS], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(file.read()).file
    pool = descriptor_pool.DescriptorPool()
    for proto in files:
        pool.Add(proto)
    return message_factory.MessageFactory(pool)


def word(message: Any, field: str) -> str:
    """The name of an enum field's value."""
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    return str(enum.values_by_number[getattr(message, field)].name)


def spec(*argv: Word, size: int = 1, **fields: Any) -> Json:
    """A JobSpec for one program."""
    app = {"argv": [os.fsencode(str(each)) for each in argv], "placement": {"size": size}}
    return {"apps": [app], "directory": os.getcwdb(), **fields}


def refusal(call: Callable[..., Any], *args: Any, **fields: Any) -> str:
    """Makes a call that must fail, and gives "CODE: details"."""
    with pytest.raises(grpc.RpcError) as caught:
        answer = call(*args, **fields)
        if isinstance(answer, Iterator):
            list(answer)
    return f"{caught.value.code().name}: {caught.value.details()}"


def open_channel(address: str, authority: Path, certificate: Path | None,
                 server: str = "rankctld") -> Any:
    """The key is beside the certificate."""
    own = [certificate.with_suffix(".key"), certificate] if certificate else []
    credentials = grpc.ssl_channel_credentials(*(path.read_bytes() for path in [authority, *own]))
    return grpc.secure_channel(address, credentials, [
        ("grpc.ssl_target_name_override", server), ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)])


def controller_address(cluster: Cluster) -> str:
    return (cluster.state_dir(CONTROLLER) / "address").read_text().strip()


def owner_keys(cluster: Cluster) -> Path:
    return cluster.dir / "certs/resource-manager/owner"


class Api:
    """api.GetJob(job=1) calls that method. A dict stands for a message, a name for an enum."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        keys = owner_keys(cluster)
        self.channel = open_channel(controller_address(cluster), keys / "authority.pem",
                                    keys / "resource-manager.pem")

    def call(self, service: str, name: str, *requests: Json) -> Any:
        method = messages().pool.FindServiceByName(service).methods_by_name[name]
        request, response = map(messages().GetPrototype, (method.input_type, method.output_type))
        route = f"/{service}/{name}", request.SerializeToString, response.FromString
        asked = [request(**fields) for fields in requests]
        if name == "ServerReflectionInfo":
            return self.channel.stream_stream(*route)(iter(asked), timeout=LIMIT)
        kind = self.channel.unary_stream if "Watch" in name else self.channel.unary_unary
        return kind(*route)(*asked, timeout=LIMIT)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda **fields: self.call("rankd.v1.Controller", name, fields)

    def methods(self) -> list[str]:
        return list(messages().pool.FindServiceByName("rankd.v1.Controller").methods_by_name)

    def allocate(self, *hosts: Json, **fields: Any) -> int:
        return int(self.CreateAllocation(allocation={"hosts": hosts}, **fields).allocation)

    def submit(self, job_spec: Json, **fields: Any) -> int:
        return int(self.SubmitJob(spec=job_spec, **fields).job)

    def wait(self, job: int) -> Any:
        """Gives its JobResult."""
        last = list(self.WatchJob(job=job))[-1]
        assert last.HasField("ended")
        return last.ended

    def state(self, job: int) -> str:
        return word(self.GetJob(job=job).summary, "state")

    def output(self, job: int, node: int = 0, offset: int = 0) -> list[Any]:
        """Of a job that has ended."""
        response = self.ReadOutput(job=job, node=node, offset=offset)
        rest = [] if response.end else self.output(job, node, response.next_offset)
        return [*response.output, *rest]

    def lines(self, job: int, nodes: int = 1) -> list[str]:
        return sorted(line for node in range(nodes) for output in self.output(job, node)
                      for line in output.data.decode().splitlines())


def restart(cluster: Cluster, **settings: str | int) -> Api:
    """Kills the controller, and starts it with these keys, whose values are written in TOML."""
    cluster.kill(CONTROLLER)
    path = cluster.file(CONTROLLER, "toml")
    lines = [f"{key} = {value}" for key, value in settings.items()]
    lines += [line for line in path.read_text().splitlines() if line.split(" =")[0] not in settings]
    path.write_text("\n".join(lines) + "\n")
    cluster.up()
    return Api(cluster)
