"""Under a real Grid Engine."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, Gate, Site, mpi_program, script, wait_until
from harness.bare_hosts import RIGS, BareHosts


@pytest.fixture
def grid(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env["SGE_ROOT"] = "/run/rig/sge"
        hosts.start_service(RIGS / "gridengine", 2)
        yield hosts


def submit(grid: BareHosts, slots: int, commands: str) -> None:
    job = script(Path("job"), f"set -e\nPATH={shlex.quote(grid.env['PATH'])}\n{commands}")
    grid.spawn("qsub", "-V", "-cwd", "-j", "y", "-o", "out", "-pe", "mpi", slots, job
               ).finish().expect()


def test_a_parallel_job_is_one_world_under_grid_engines_control(grid: BareHosts) -> None:
    # Grid Engine tells a job's processes by a group that it gives them.
    rank = script(Path("rank"), """
        id -G | grep -qE ' 654[0-9]{2}' && echo $(hostname) $JOB_ID""")
    submit(grid, 4, f"""
        trap 'touch done' EXIT
        rankrun --bind-to none {mpi_program()} init world finalize >world
        rankrun --bind-to none ./{rank} >ranks
        PATH=/absent {BUILD}/bin/rankrun --bind-to none -ppn 1 /bin/hostname >without-path
        OMPI_MCA_plm_rsh_agent=qrsh {BUILD}/drop-in/openmpi/mpirun --bind-to none --pernode \\
          hostname >named""")
    wait_until(Path("done").exists, "the end of the job")

    def lines(name: str) -> list[str]:
        return sorted(Path(name).read_text().splitlines())

    assert lines("out") == []
    assert lines("world") == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]
    assert lines("ranks") == 2 * ["n1 1"] + 2 * ["n2 1"]
    assert lines("without-path") == lines("named") == ["n1", "n2"]


def test_qdel_ends_the_ranks_on_every_host(grid: BareHosts, gate: Gate) -> None:
    submit(grid, 2, f"rankrun {gate}")
    ranks = gate.wait_for(2).values()
    grid.shell("qdel 1").expect()
    wait_until(lambda: not any(each.pid in ranks for each in grid.processes()), "the ranks' end")
