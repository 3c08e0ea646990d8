"""A resource manager for a system cluster, whose controller only the test's hosts can reach."""

import json
import sys
from pathlib import Path

from .api import Api
from .cluster import HostsCluster
from .launcher import Finished, Json


def call_api(hosts: HostsCluster, method: str, **request: object) -> Finished:
    """Its stdout is the response as text. A refusal exits with 1, and is on stderr."""
    return hosts.spawn(sys.executable, "-B", "-m", "harness.manager", hosts.dir, method,
                       json.dumps(request), env={"PYTHONPATH": str(Path(__file__).parents[1])}
                       ).finish()


def allocate(hosts: HostsCluster, user: str, *parts: Json) -> str:
    """Gives the allocation's number."""
    made = call_api(hosts, "CreateAllocation", allocation={"user": user, "hosts": parts})
    return made.expect().stdout.split()[-1]


class _Folder(HostsCluster):
    """As much of a cluster as Api needs."""

    def __init__(self, folder: Path) -> None:
        self.dir = folder


if __name__ == "__main__":
    print(getattr(Api(_Folder(Path(sys.argv[1]))), sys.argv[2])(**json.loads(sys.argv[3])))
