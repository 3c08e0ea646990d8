"""Everything that the tests have set up, and the check that jobs leave nothing in it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from .cluster import Cluster, HostsCluster, PersonalCluster
from .gate import Gate
from .launcher import Launcher, Word
from .machine import need_root, shared_memory_files, synthetic_topology
from .processes import Process, descendants, kill_all
from .sanitizers import SanitizerReports
from .waiting import wait_until

AnyCluster = TypeVar("AnyCluster", bound=Cluster)


class Site:
    def __init__(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="e2e-")).resolve()
        self._root.chmod(0o755)
        self._clusters: list[Cluster] = []
        self._shared: dict[str, PersonalCluster] = {}
        self._gates: list[Gate] = []
        self._old_shared_memory = shared_memory_files()
        self._sanitizer_reports = SanitizerReports(self.folder())
        self.standalone = Launcher(self.folder())

    def folder(self) -> Path:
        """A new one, which other users may read."""
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._root))
        folder.chmod(0o755)
        return folder

    def gate(self) -> Gate:
        self._gates.append(Gate(self.folder()))
        return self._gates[-1]

    def cluster(self, size: int, *options: Word, topology: str = "") -> PersonalCluster:
        """A cluster for this test alone, with options for `rankctl up`. With `topology`, such as
        "package:2 core:4 pu:1", each node has that synthetic topology, and binds nothing."""
        folder = self.folder()
        if topology:
            options += ("--topology", synthetic_topology(folder / "machine.xml", topology))
        return self.start(PersonalCluster(folder, size, *options))

    def shared_cluster(self, size: int, topology: str = "") -> PersonalCluster:
        """A cluster that later tests get too, so its daemons must be left alone."""
        shape = f"{size} {topology}"
        if shape not in self._shared:
            self._shared[shape] = self.cluster(size, topology=topology)
        return self._shared[shape]

    def hosts(self, size: int, controller_settings: str = "",
              node_settings: str = "") -> HostsCluster:
        """A cluster for this test alone, on hosts in network namespaces."""
        need_root("to make hosts in network namespaces")
        return self.start(HostsCluster(self.folder(), size, controller_settings, node_settings))

    def start(self, cluster: AnyCluster) -> AnyCluster:
        """Brings it up, and takes it down after this test."""
        self._clusters.append(cluster)
        cluster.up()
        return cluster

    def _strays(self) -> list[Process]:
        processes = descendants()
        expected = {pid for cluster in self._clusters for pid in cluster.own_pids()}
        return [process for process in processes if process.pid not in expected]

    def leftovers(self) -> list[str]:
        """The processes, held cores and files that would not be there had no job ever run."""
        found = [f"process {process.pid}: {process.argv}" for process in self._strays()]
        found += map(str, shared_memory_files() - self._old_shared_memory)
        return found + [what for launcher in [self.standalone, *self._clusters]
                        for what in launcher.leftovers()]

    def wait_until_clean(self, limit: float = 10) -> None:
        wait_until(lambda: not self.leftovers(), lambda: f"the end of {self.leftovers()}", limit)

    def logs(self) -> Iterator[tuple[str, str]]:
        for cluster in self._clusters:
            for log in (cluster.file(daemon, "log") for daemon in cluster.daemons):
                if log.exists():
                    yield str(log), "\n".join(log.read_text(errors="replace").splitlines()[-20:])

    def end_test(self, passed: bool) -> None:
        """After a failure nothing can be trusted, so the next test starts afresh."""
        try:
            if passed:
                self.wait_until_clean()
                self._stop([cluster for cluster in self._clusters
                            if cluster not in self._shared.values()])
        except BaseException:
            passed = False
            raise
        finally:
            if not passed:
                self._clear()
            while self._gates:
                self._gates.pop().open()
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0] != 0:
                    pass
            self._sanitizer_reports.check()

    def _stop(self, clusters: list[Cluster]) -> None:
        if not clusters:
            return
        for cluster in clusters:
            cluster.down()
            self._clusters.remove(cluster)
        wait_until(lambda: not self._strays(), lambda: f"the end of {self._strays()}", 10)

    def _clear(self) -> None:
        def emptied() -> bool:
            kill_all(processes := descendants())
            return not processes

        wait_until(emptied, "our processes to end")
        self._clusters.clear()
        self._shared.clear()
        self._old_shared_memory = shared_memory_files()
        self.standalone = Launcher(self.folder())

    def close(self) -> None:
        try:
            self._stop(list(self._clusters))
            self._sanitizer_reports.check()
        finally:
            self._clear()
            shutil.rmtree(self._root)
