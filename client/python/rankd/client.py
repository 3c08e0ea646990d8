"""The API's methods. api.md, in the documentation, describes them."""

from __future__ import annotations

import copy
import os
import uuid
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
from rankd.v1.job_pb2 import JobSpec
from rankd.v1.placement_pb2 import Plan
from rankd.v1.requests_pb2 import (
    Allocation, CancelJobRequest, ClusterEvent, CreateAllocationRequest, DailyUsage,
    DrainNodesRequest, ForgetNodesRequest, GetJobRequest, GetJobResponse, ListAllocationsRequest,
    ListJobsRequest, ListNodesRequest, ListNodesResponse, ListRanksRequest, ListUsageRequest, Node,
    NodeOutput, PlanJobRequest, ReadOutputRequest, ReadOutputResponse, ReleaseAllocationRequest,
    RemoveOutputRequest, RenewAllocationRequest, ResizeAllocationRequest, SampleStacksRequest,
    SampleUsageRequest, SampleUsageResponse, SignalJobRequest, SubmitJobRequest,
    WatchClusterRequest, WatchJobRequest, WatchOutputRequest)
from rankd.v1.status_pb2 import JobEvent, JobResult, JobSummary, RankStatus, Stacks

from .connection import ApiError, Connection


class Client:
    """Calls block, and any number of threads may make them at once. Every call but signal_job()
    rides out a restart of the controller, or a standby's takeover. A failure raises ApiError.

    `address` is HOST:PORT, or several of them in a list or with commas between. The three files are
    in PEM. `patience` is for how many seconds a call waits for an answer, and goes on trying.
    """

    def __init__(self, address: str | Sequence[str], authority: str | os.PathLike[str],
                 certificate: str | os.PathLike[str], key: str | os.PathLike[str], *,
                 patience: float = 60) -> None:
        listed = address.split(",") if isinstance(address, str) else address
        addresses = [each.strip() for each in listed if each.strip()]
        if not addresses:
            raise ValueError("the controller's address is empty")
        pem = [Path(path).read_bytes() for path in (authority, key, certificate)]
        self._connection = Connection(addresses, grpc.ssl_channel_credentials(*pem), patience)
        # A personal cluster's key belongs to the cluster's owner, whom all of its jobs run as.
        self.key_owner = os.stat(key).st_uid

    @classmethod
    def personal(cls, folder: str | os.PathLike[str], *, patience: float = 60) -> Client:
        """For the cluster that `rankctl up --dir FOLDER` has started on this host."""
        keys = Path(folder, "certs/resource-manager/owner")
        port = Path(folder, "controller/address").read_text().strip().rpartition(":")[2]
        return cls(f"127.0.0.1:{port}", keys / "authority.pem", keys / "resource-manager.pem",
                   keys / "resource-manager.key", patience=patience)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit_job(self, spec: JobSpec, *, user: str = "", allocation: int = 0,
                   idempotency_key: str = "") -> int:
        """Gives the job's number. A random key covers the library's retries; give your own to
        cover a restart of your program too."""
        request = SubmitJobRequest(spec=spec, user=user, allocation=allocation,
                                   idempotency_key=idempotency_key or str(uuid.uuid4()))
        return int(self._connection.ask("SubmitJob", request).job)

    def plan_job(self, spec: JobSpec, *, allocation: int = 0) -> Plan:
        request = PlanJobRequest(spec=spec, allocation=allocation)
        plan: Plan = self._connection.ask("PlanJob", request).plan
        return plan

    def get_job(self, job: int) -> GetJobResponse:
        response: GetJobResponse = self._connection.ask("GetJob", GetJobRequest(job=job))
        return response

    def signal_job(self, job: int, signal: int) -> None:
        """Tried once, because a second try could deliver the signal twice."""
        self._connection.ask("SignalJob", SignalJobRequest(job=job, signal=signal), once=True)

    def cancel_job(self, job: int, *, signal: int = 0, force: bool = False) -> None:
        self._connection.ask("CancelJob", CancelJobRequest(job=job, signal=signal, force=force))

    def read_output(self, job: int, node: int, offset: int = 0) -> ReadOutputResponse:
        request = ReadOutputRequest(job=job, node=node, offset=offset)
        response: ReadOutputResponse = self._connection.ask("ReadOutput", request)
        return response

    def remove_output(self, job: int) -> None:
        """Deletes the output that the nodes keep for a job that has ended."""
        self._connection.ask("RemoveOutput", RemoveOutputRequest(job=job))

    def sample_stacks(self, request: SampleStacksRequest) -> Stacks:
        stacks: Stacks = self._connection.ask("SampleStacks", request).stacks
        return stacks

    def sample_usage(self, job: int, *, ranks: str = "") -> SampleUsageResponse:
        request = SampleUsageRequest(job=job, ranks=ranks)
        response: SampleUsageResponse = self._connection.ask("SampleUsage", request)
        return response

    def watch_job(self, job: int, *, offset: int = 0,
                  follow: bool = True) -> Generator[JobEvent, None, None]:
        """Gives each event once, in order."""
        request = WatchJobRequest(job=job, offset=offset, no_follow=not follow)

        def move_on(event: JobEvent) -> None:
            request.offset = event.offset + 1

        return self._connection.watch("WatchJob", request, move_on)

    def wait_for_job(self, job: int) -> JobResult:
        """Waits for the end of the job's last attempt, however long that takes."""
        while True:
            end = next((each for each in self.watch_job(job) if each.HasField("ended")), None)
            if end is None:
                raise ApiError(grpc.StatusCode.INTERNAL, f"the events of job {job} have no end")
            if not end.ended.next_job:
                return end.ended
            job = end.ended.next_job

    def watch_output(self, job: int, *, offsets: Mapping[int, int] | None = None
                     ) -> Generator[NodeOutput, None, None]:
        """Gives all of the job's output once, as it comes. `offsets` resumes an earlier watch."""
        request = WatchOutputRequest(job=job, offsets=offsets)

        def move_on(output: NodeOutput) -> None:
            request.offsets[output.node] = output.next_offset

        return self._connection.watch("WatchOutput", request, move_on)

    def watch_cluster(self, offset: int = 0) -> Generator[ClusterEvent, None, None]:
        """Gives each event once, for ever. Offset 0 is the present, and starts with `begun`."""
        request = WatchClusterRequest(offset=offset)

        def move_on(event: ClusterEvent) -> None:
            request.offset = event.offset + 1

        return self._connection.watch("WatchCluster", request, move_on)

    def create_allocation(self, allocation: Allocation, *, idempotency_key: str = "") -> int:
        """Gives the allocation's number. The key is as for submit_job()."""
        request = CreateAllocationRequest(allocation=allocation,
                                          idempotency_key=idempotency_key or str(uuid.uuid4()))
        return int(self._connection.ask("CreateAllocation", request).allocation)

    def resize_allocation(self, allocation: int, hosts: Iterable[Allocation.Host], *,
                          cancel_jobs: bool = False) -> None:
        self._connection.ask("ResizeAllocation", ResizeAllocationRequest(
            allocation=allocation, hosts=hosts, cancel_jobs=cancel_jobs))

    def renew_allocation(self, allocation: int) -> int:
        """Gives the lease's new end, in nanoseconds since the epoch."""
        request = RenewAllocationRequest(allocation=allocation)
        return int(self._connection.ask("RenewAllocation", request).expiry_ns)

    def release_allocation(self, allocation: int) -> None:
        self._connection.ask("ReleaseAllocation", ReleaseAllocationRequest(allocation=allocation))

    def drain_nodes(self, hosts: str, reason: str = "") -> None:
        self._connection.ask("DrainNodes", DrainNodesRequest(hosts=hosts, reason=reason))

    def resume_nodes(self, hosts: str) -> None:
        self._connection.ask("DrainNodes", DrainNodesRequest(hosts=hosts, resume=True))

    def forget_nodes(self, hosts: str) -> None:
        self._connection.ask("ForgetNodes", ForgetNodesRequest(hosts=hosts))

    # Each listing goes through all of its pages. A request, if given, has the filters.

    def list_jobs(self, request: ListJobsRequest | None = None) -> Iterator[JobSummary]:
        for page in self._pages("ListJobs", request or ListJobsRequest()):
            yield from page.jobs

    def list_ranks(self, job: int) -> Iterator[RankStatus]:
        for page in self._pages("ListRanks", ListRanksRequest(job=job)):
            yield from page.ranks

    def list_allocations(self,
                         request: ListAllocationsRequest | None = None) -> Iterator[Allocation]:
        for page in self._pages("ListAllocations", request or ListAllocationsRequest()):
            yield from page.allocations

    def list_usage(self, request: ListUsageRequest | None = None) -> Iterator[DailyUsage]:
        for page in self._pages("ListUsage", request or ListUsageRequest()):
            yield from page.usage

    def list_nodes(self, request: ListNodesRequest | None = None) -> Iterator[Node]:
        for page in self.list_node_pages(request):
            yield from page.nodes

    def list_node_pages(self,
                        request: ListNodesRequest | None = None) -> Iterator[ListNodesResponse]:
        """For topologies, which each page has for its own nodes."""
        return self._pages("ListNodes", request or ListNodesRequest())

    def _pages(self, method: str, request: Any) -> Iterator[Any]:
        request = copy.deepcopy(request)
        while True:
            page = self._connection.ask(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
