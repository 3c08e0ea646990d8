"""Clusters of real daemons, which a test may kill and restart one by one."""

import json
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .build import SOURCE
from .launcher import Finished, Json, Launcher, Running, Word
from .processes import Process, descendants, is_alive
from .waiting import wait_until

CONTROLLER = "controller"
STANDBY = "standby"
CONTROLLERS = CONTROLLER, STANDBY


class Cluster(Launcher, ABC):
    """A daemon's name is "controller", or that of its node."""

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(folder)
        self.dir = folder / "cluster"
        self.node_names = [f"n{number}" for number in range(1, size + 1)]
        self.daemons = [CONTROLLER, *self.node_names]
        self.socket = self.dir / "rankd.sock"
        self.env["RANKD_SOCKET"] = str(self.socket)

    @abstractmethod
    def up(self) -> None:
        """Starts the daemons that are missing, and waits until every node has joined."""

    @abstractmethod
    def down(self) -> None:
        ...

    def file(self, daemon: str, kind: str) -> Path:
        """Its "toml", "pid" or "log"."""
        stem = {CONTROLLER: "rankctld", STANDBY: STANDBY}.get(daemon, f"{daemon}/rankd")
        return self.dir / f"{stem}.{kind}"

    def state_dir(self, daemon: str) -> Path:
        return self.dir / (daemon if daemon in CONTROLLERS else f"{daemon}/state")

    def pid(self, daemon: str) -> int:
        return int(self.file(daemon, "pid").read_text())

    def is_running(self, daemon: str) -> bool:
        return self.file(daemon, "pid").exists() and is_alive(self.pid(daemon))

    def kill(self, *daemons: str, number: int = signal.SIGKILL) -> None:
        """Ends them and waits for that. up() or start_daemon() brings them back."""
        for daemon in daemons:
            os.kill(self.pid(daemon), number)
        wait_until(lambda: not any(map(self.is_running, daemons)), f"the end of {daemons}")
        for daemon in daemons:
            self.file(daemon, "pid").unlink()

    def start_daemon(self, daemon: str, prefix: Sequence[Word] = ()) -> None:
        """Starts one daemon, under a command such as prlimit, and does not wait for it."""
        program = self.programs_of(daemon) / ("rankctld" if daemon in CONTROLLERS else "rankd")
        argv = [*self._entry_to(daemon), *prefix, program, "--config", self.file(daemon, "toml")]
        with self.file(daemon, "log").open("ab") as log:
            process = subprocess.Popen(
                list(map(str, argv)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/",
                env=self.env | {"RANKD_PERSONAL_CLUSTER": str(self.dir)}, start_new_session=True)
        self.file(daemon, "pid").write_text(f"{process.pid}\n")

    def programs_of(self, daemon: str) -> Path:
        return self.programs

    def _entry_to(self, daemon: str) -> list[Word]:
        return []

    def configure(self, daemon: str, tables: str = "", **settings: object) -> None:
        """Sets keys in its file, and adds TOML to the end. It must be restarted to see that."""
        path = self.file(daemon, "toml")
        lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in settings.items()]
        lines += [line for line in path.read_text().splitlines()
                  if line.split(" =")[0] not in settings]
        path.write_text("\n".join([*lines, tables, ""]))

    def restart(self, daemon: str, tables: str = "", **settings: object) -> None:
        """Kills it, and brings it back after configure()."""
        self.kill(daemon)
        self.configure(daemon, tables, **settings)
        self.up()

    def log(self, daemon: str = CONTROLLER) -> str:
        return self.file(daemon, "log").read_text(errors="replace")

    def wait_for_log(self, text: str, daemon: str = CONTROLLER, count: int = 1) -> None:
        wait_until(lambda: self.log(daemon).count(text) >= count, f"{daemon} to log {text!r}")

    def ctl(self, *args: Word, **options: Any) -> Finished:
        return self.spawn(self.programs / "rankctl", *args, **options).finish()

    def nodes(self) -> dict[str, Json]:
        listing = json.loads(self.ctl("nodes", "--json").expect().out)
        return {node["name"]: node for node in listing["nodes"]}

    def jobs(self, *options: str) -> list[Json]:
        listing: list[Json] = json.loads(self.ctl("jobs", "--json", *options).expect().out)["jobs"]
        return listing

    def show(self, job: str) -> Json:
        report: Json = json.loads(self.ctl("show", job, "--json").expect().out)
        return report

    def last_job(self) -> str:
        return str(self.jobs()[-1]["job"])

    def detach(self, *args: Word, **options: Any) -> str:
        """Gives the job's number."""
        return self.run("--detach", *args, report=False, **options).expect().stdout.strip()

    def shepherds(self, node: str) -> list[Process]:
        """Those that have a job."""
        return [process for process in self._shepherds(node) if not self._is_spare(process)]

    def spares(self, node: str) -> list[Process]:
        """The shepherds that have not been launched."""
        return list(filter(self._is_spare, self._shepherds(node)))

    def _shepherds(self, node: str) -> list[Process]:
        return [process for process in descendants()
                if process.name == "rankd-shepherd" and len(process.argv) > 2
                and self.state_dir(node) in Path(process.argv[2]).parents]

    @staticmethod
    def _is_spare(shepherd: Process) -> bool:
        return shepherd.argv[1] == "serve" and not Path(shepherd.argv[2], "launch").exists()

    def own_pids(self) -> set[int]:
        """The processes of the idle cluster."""
        daemons = {self.pid(daemon) for daemon in self.daemons if self.is_running(daemon)}
        return daemons | {process.pid for process in descendants()
                          if process.parent in daemons and process.name == "rankd-shepherd"
                          and len(process.argv) > 2 and self._is_spare(process)}

    def leftovers(self) -> list[str]:
        found = super().leftovers()
        if all(map(self.is_running, self.daemons)):
            found += [f"{name} holds {node['held']}" for name, node in self.nodes().items()
                      if any("job" in holding for holding in node.get("held", []))]
            # Unlike a glob, a walk passes over a folder that is removed meanwhile.
            found += [folder for node in self.node_names
                      for folder, _, files in os.walk(self.state_dir(node)) if "launch" in files]
        return found


class PersonalCluster(Cluster):
    """What `rankctl up --local` makes."""

    def __init__(self, folder: Path, size: int, *options: Word) -> None:
        super().__init__(folder, size)
        self._options: list[Word] = ["--local", size, *options]

    def up(self) -> None:
        self.ctl("up", "--dir", self.dir, *self._options).expect()

    def down(self) -> None:
        self.ctl("down", "--dir", self.dir).expect()


class HostsCluster(Cluster):
    """A system cluster on tests/rigs/hosts. Commands run on "head", which is a login node.

    The settings are extra lines for the controller's file, and for each compute node's.
    """

    # Hosts after the nodes' that run no rankd.
    spare_hosts = 0

    def __init__(self, folder: Path, size: int, controller_settings: str = "",
                 node_settings: str = "") -> None:
        super().__init__(folder, size)
        self.daemons.append("head")
        self.env["PATH"] = f"{SOURCE / 'tests/rigs'}:{self.env['PATH']}"
        self._rig: Running | None = None
        self.ctl("certs", "--dir", self.dir / "certs", "--controller", "head", "--logins", "head",
                 "--nodes", f"n[1-{size}]", "--resource-manager", "owner").expect()
        self._configure(CONTROLLER, "controller/head", "controller",
                        f'listen = "10.77.0.254:7460"\nallow_root = true\n{controller_settings}')
        node = 'controller = "head:7460"\nlisten = "0.0.0.0:7461"\nsocket = "{}"\n{}'
        self._configure("head", "login/head", "node",
                        node.format(self.socket, "offer_cores = false"))
        for name in self.node_names:
            self._configure(name, f"node/{name}", "node",
                            node.format(self.dir / name / "rankd.sock", node_settings))
        self._configure_more()
        self.dir.chmod(0o755)
        rig = self.spawn(SOURCE / "tests/rigs/hosts", "--keep-pids", size + self.spare_hosts,
                         "sh", "-c", "echo ready; exec cat", stdin=subprocess.PIPE)
        rig.wait_for_stdout("ready")
        self._rig = rig
        self._rig_pids = {rig.pid} | {process.pid for process in descendants(rig.pid)}

    def _configure(self, daemon: str, holder: str, stem: str, settings: str) -> None:
        self.state_dir(daemon).mkdir(parents=True)
        keys = self.dir / "certs" / holder
        self.file(daemon, "toml").write_text(f"""state_dir = "{self.state_dir(daemon)}"
{settings}
[tls]
authority = "{keys}/authority.pem"
certificate = "{keys}/{stem}.pem"
key = "{keys}/{stem}.key"
""")

    def _configure_more(self) -> None:
        """Comes before the hosts are made."""

    def _entry(self) -> list[Word]:
        return self._entry_to("head")

    def _entry_to(self, daemon: str) -> list[Word]:
        if self._rig is None:
            return []
        holder = str(self._rig.pid)
        if daemon.startswith("n"):
            holder = Path(f"/proc/{holder}/root/run/rig/{daemon}.pid").read_text().strip()
        return ["nsenter", "--target", holder, "--net", "--uts", "--ipc", "--mount",
                f"--wdns={os.getcwd()}"]

    def up(self) -> None:
        def joined() -> bool:
            listing = self.ctl("nodes", "--json")
            nodes = json.loads(listing.out)["nodes"] if listing.code == 0 else []
            return {node["name"] for node in nodes if node["state"] == "up"} >= {*self.node_names}

        for daemon in self.daemons:
            if not self.is_running(daemon):
                self.start_daemon(daemon)
            if daemon == CONTROLLER:
                wait_until((self.state_dir(daemon) / "address").exists, "the controller")
        wait_until(joined, "every node to join")

    def down(self) -> None:
        self.kill(*filter(self.is_running, reversed(self.daemons)), number=signal.SIGTERM)
        assert self._rig and self._rig.process.stdin
        self._rig.process.stdin.close()
        self._rig.finish().expect()

    def run_on(self, node: str, command: str) -> Finished:
        """Runs a shell command as root on that host. What it mounts stays on that host."""
        return self.spawn(*self._entry_to(node), "sh", "-ec", command).finish()

    def cut(self, node: str) -> None:
        """Drops the node's packets, with no sign to either end."""
        self.spawn("ip", "link", "set", f"v{node[1:]}", "nomaster").finish().expect()

    def mend(self, node: str) -> None:
        self.spawn("ip", "link", "set", f"v{node[1:]}", "master", "br0").finish().expect()

    def own_pids(self) -> set[int]:
        return super().own_pids() | self._rig_pids
