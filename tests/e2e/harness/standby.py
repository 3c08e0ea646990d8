"""PostgreSQL, and a cluster with two controllers on it."""

import signal
from pathlib import Path

import pytest

from .build import BUILD, SOURCE
from .cluster import CONTROLLER, CONTROLLERS, STANDBY, HostsCluster
from .launcher import Launcher, Running, Word
from .processes import descendants
from .waiting import wait_until

needs_postgresql = pytest.mark.skipif("RANKD_POSTGRESQL" in (BUILD / "left-out.txt").read_text(),
                                      reason="this build has no libpq")


class Postgres:
    """A server on the shell's host. Its files are in `folder`."""

    def __init__(self, shell: Launcher, folder: Path, address: str = "") -> None:
        self._shell = shell
        self._folder = folder
        self._address = address
        self._server: Running | None = None
        self.data = folder / "data"
        self.connection = f"host={address or folder} user=rankd dbname=postgres"
        if address:
            self.connection += f" sslrootcert={folder}/server.pem"

    def start(self, *options: str) -> None:
        self._server = self._shell.spawn(SOURCE / "tests/rigs/postgres", self._folder, "-c",
                                         f"listen_addresses={self._address}", *options)
        self._server.wait_for_stderr("ready to accept connections")

    def crash(self) -> None:
        """It writes nothing more, and recovers at its next start."""
        if self._server:
            self._server.signal(signal.SIGQUIT)
            self._server.finish()
        self._server = None

    def pids(self) -> set[int]:
        if not self._server:
            return set()
        return {self._server.pid} | {process.pid for process in descendants(self._server.pid)}

    def ask(self, sql: str) -> str:
        return self._shell.spawn("psql", "-XAtc", sql, self.connection).finish().expect().stdout


class StandbyCluster(HostsCluster):
    """The two controllers have hosts of their own, after the nodes'. PostgreSQL is on "head"."""

    spare_hosts = 2

    def _configure_more(self) -> None:
        size = len(self.node_names)
        self.hosts = {CONTROLLER: f"n{size + 1}", STANDBY: f"n{size + 2}"}
        self.addresses = [f"{host}:7460" for host in self.hosts.values()]
        self.database = Postgres(self, self.folder / "postgres", "10.77.0.254")
        for daemon in [*self.node_names, "head"]:
            self.configure(daemon, controller=self.addresses)
        self.daemons.insert(1, STANDBY)
        self._configure(STANDBY, "controller/head", "controller", "")
        self.configure(CONTROLLER, listen="0.0.0.0:7460", database=self.database.connection)
        self.file(STANDBY, "toml").write_text(self.file(CONTROLLER, "toml").read_text())
        self.configure(STANDBY, state_dir=self.state_dir(STANDBY))

    def _entry_to(self, daemon: str) -> list[Word]:
        return super()._entry_to(self.hosts[daemon] if daemon in CONTROLLERS else daemon)

    def up(self) -> None:
        if not self.database.pids():
            self.database.start()
        super().up()

    def down(self) -> None:
        self.kill(*filter(self.is_running, CONTROLLERS))
        self.database.crash()
        super().down()

    def own_pids(self) -> set[int]:
        return super().own_pids() | self.database.pids()

    def set_routes_to_nodes(self, controller: str, work: bool) -> None:
        """Without them, it still reaches "head" and the database there."""
        host = self.hosts[controller]
        for node in self.node_names:
            for here, there in (host, node), (node, host):
                self.spawn("rsh", here, "ip", "route", "del" if work else "add", "blackhole",
                           f"10.77.0.{there[1:]}").finish().expect()

    def roles(self) -> tuple[str, str]:
        """Waits until one serves and the other stands by, and gives them in that order."""
        def last_said(daemon: str) -> str:
            lines = [line for line in self.log(daemon).splitlines()
                     if "this controller" in line or "listening on" in line]
            return lines[-1] if lines and self.is_running(daemon) else ""

        def found() -> tuple[str, str] | None:
            return next(((one, other) for one, other in [CONTROLLERS, CONTROLLERS[::-1]]
                         if "now serves" in last_said(one) and "a standby" in last_said(other)),
                        None)

        wait_until(found, "one controller to serve, and the other to stand by")
        return found() or self.roles()
