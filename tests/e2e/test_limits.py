"""Which resource limits a rank takes from its submitter, and which from its node."""

import shlex
import signal
from pathlib import Path

import pytest

from harness import Launcher, Site, mpi_program
from harness.bare_hosts import RIGS, BareHosts

SHOW = ("bash", "-c", "echo $(ulimit -Sl) $(ulimit -Ss)")


def limited(memlock_kib: int, stack_kib: int) -> list[str]:
    """A command prefix that sets these soft limits."""
    return ["prlimit", f"--memlock={memlock_kib * 1024}:", f"--stack={stack_kib * 1024}:"]


def test_ranks_keep_their_nodes_memlock_unless_it_is_listed(site: Site) -> None:
    cluster = site.cluster(1)
    settings = cluster.file("n1", "toml")
    written = settings.read_text()

    def limits_with(text: str) -> list[str]:
        cluster.kill("n1", number=signal.SIGTERM)
        settings.write_text(text)
        cluster.start_daemon("n1", prefix=limited(48, 6000))
        cluster.up()
        return cluster.run("-n", 1, *SHOW, prefix=limited(16, 4000)).expect().lines

    others = "".join(line for line in written.splitlines(keepends=True)
                     if not line.startswith("propagate_limits"))
    assert limits_with(written) == limits_with(others) == ["48 4000"]
    assert limits_with(others + "propagate_limits = ['memlock']") == ["16 6000"]
    assert limits_with(others + "propagate_limits = []") == ["48 6000"]


def test_a_jobs_own_daemons_keep_the_memlock_that_their_starter_gave(site: Site) -> None:
    starter = Path("starter").resolve()
    starter.write_text(f'#!/bin/sh\nexec {" ".join(limited(48, 6000))} rsh "$@"\n')
    starter.chmod(0o755)
    with BareHosts(site.folder(), 1) as hosts:
        job = hosts.run("--rsh", starter, "-H", "head,n1", "-l", *SHOW, prefix=limited(16, 4000))
        assert job.expect().lines == ["[0] 16 4000", "[1] 48 4000"]


def test_slurm_does_not_bring_the_submitters_memlock_either(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2)
        nodes = hosts.shell("ulimit -Hl").expect().stdout.strip()
        # On one node rankrun runs standalone, and on two it starts daemons.
        for count in 1, 2:
            hosts.spawn("sbatch", "--wait", "-o", "out", "-N", count, "--ntasks-per-node", 1,
                        "--wrap", f"ulimit -Sl; rankrun {shlex.join(SHOW)}",
                        prefix=limited(16, 4000)).finish().expect()
            assert Path("out").read_text().splitlines() == ["16", *count * [f"{nodes} 4000"]]


def test_standalone_ranks_have_the_callers_limits(standalone: Launcher) -> None:
    assert standalone.run("-n", 1, *SHOW, prefix=limited(16, 4000)).expect().lines == ["16 4000"]


@pytest.mark.parametrize("files", [8, 20, 63, 64, 80])
def test_a_low_limit_on_open_files_hangs_nothing(standalone: Launcher, files: int) -> None:
    limit = ("prlimit", f"--nofile={files}")
    job = standalone.run("-n", 1, mpi_program(), "init", "world", "finalize", prefix=limit)
    if files < 64:
        assert f"the limit on open files (ulimit -n) is {files}" in job.expect(125).stderr
    else:
        assert "size=1" in job.expect().stdout
        crowd = standalone.run("-n", 40, "--oversubscribe", "sleep", 600, prefix=limit)
        assert crowd.code in (125, 126) and "Too many open files" in crowd.stderr
