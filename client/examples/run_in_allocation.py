"""What a resource manager does for one job, with nothing but gRPC and the API's .proto files.

    protoc -I /usr/include --python_out=. --grpc_python_out=. \\
      --plugin=protoc-gen-grpc_python=/usr/bin/grpc_python_plugin /usr/include/rankd/v1/*.proto
    python3 run_in_allocation.py head:7460 certs/resource-manager/NAME alice n1:0-3 -- ./program
"""

import os
import sys
import uuid
from pathlib import Path
from typing import Any

import grpc
from rankd.v1 import controller_pb2_grpc, job_pb2, requests_pb2, status_pb2


def connect(address: str, keys: Path) -> Any:
    credentials = grpc.ssl_channel_credentials(
        root_certificates=(keys / "authority.pem").read_bytes(),
        private_key=(keys / "resource-manager.key").read_bytes(),
        certificate_chain=(keys / "resource-manager.pem").read_bytes())
    options = [("grpc.ssl_target_name_override", "rankctld"), ("grpc.enable_http_proxy", 0),
               ("grpc.max_receive_message_length", -1)]
    return controller_pb2_grpc.ControllerStub(grpc.secure_channel(address, credentials, options))


def allocate(controller: Any, user: str, places: list[str]) -> int:
    request = requests_pb2.CreateAllocationRequest(idempotency_key=str(uuid.uuid4()))
    request.allocation.user = user
    for place in places:
        name, _, cpus = place.partition(":")
        request.allocation.hosts.add(name=name, cpus=cpus)
    return int(controller.CreateAllocation(request).allocation)


def print_output(controller: Any, job: int, node: int) -> None:
    request = requests_pb2.ReadOutputRequest(job=job, node=node)
    while True:
        response = controller.ReadOutput(request)
        for output in response.output:
            stream = sys.stdout if output.stream == status_pb2.STREAM_STDOUT else sys.stderr
            stream.buffer.write(output.data)
        if response.end:
            return
        request.offset = response.next_offset


def print_ranks(controller: Any, job: int) -> None:
    request = requests_pb2.ListRanksRequest(job=job)
    while True:
        page = controller.ListRanks(request)
        for rank in page.ranks:
            print(f"rank {rank.rank} on {rank.host}, CPUs {rank.binding.cpus}:",
                  status_pb2.Outcome.Name(rank.end.outcome), rank.end.code, file=sys.stderr)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def run(controller: Any, user: str, allocation: int, argv: list[str]) -> int:
    spec = job_pb2.JobSpec(apps=[job_pb2.App(argv=map(os.fsencode, argv))], directory=os.getcwdb(),
                           # Open MPI 5 does not start without a HOME.
                           environment=[b"PATH=/usr/local/bin:/usr/bin:/bin", b"HOME=/"])
    job = controller.SubmitJob(requests_pb2.SubmitJobRequest(
        spec=spec, user=user, allocation=allocation, idempotency_key=str(uuid.uuid4()))).job
    nodes = 0
    for event in controller.WatchJob(requests_pb2.WatchJobRequest(job=job)):
        if event.HasField("planned"):
            nodes = len(event.planned.nodes)
    for node in range(nodes):
        print_output(controller, job, node)
    print_ranks(controller, job)
    return int(controller.GetJob(requests_pb2.GetJobRequest(job=job)).result.exit_code)


def main(words: list[str]) -> int:
    if "--" not in words[4:-1]:
        print("usage: run_in_allocation.py ADDRESS KEYS USER HOST[:CPUS]... -- PROGRAM [ARG...]",
              file=sys.stderr)
        return 2
    dashes = words.index("--", 4)
    address, keys, user, *places = words[:dashes]
    controller = connect(address, Path(keys))
    allocation = allocate(controller, user, places)
    try:
        return run(controller, user, allocation, words[dashes + 1:])
    finally:
        controller.ReleaseAllocation(requests_pb2.ReleaseAllocationRequest(allocation=allocation))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except grpc.RpcError as error:
        print(f"error {error.code().value[0]}: {error.details()}", file=sys.stderr)
        sys.exit(125)
