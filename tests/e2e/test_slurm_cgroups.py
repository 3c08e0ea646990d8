"""Under a real Slurm that tracks and confines its steps with cgroups, as most sites' does."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Gate, Site, script, wait_until
from harness.bare_hosts import RIGS, BareHosts
from harness.cgroups import MOUNT, cgroup_v1
from harness.gpus import imitate_gpus


@pytest.fixture
def cgroup() -> Iterator[Path]:
    with cgroup_v1("cpuset") as cpuset, cgroup_v1("freezer"), cgroup_v1("devices"):
        yield cpuset.relative_to(MOUNT / "cpuset")


@pytest.fixture
def slurm(site: Site, cgroup: Path) -> Iterator[BareHosts]:
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    with BareHosts(site.folder(), 2) as hosts:
        for host in hosts.names:
            imitate_gpus(hosts, host)
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2, cgroup)
        yield hosts


@pytest.mark.parametrize(("nodes", "options"), [(2, ""), (1, "--grace 20s")])
def test_ranks_on_the_batch_host_have_their_grace_after_scancel(slurm: BareHosts, gate: Gate,
                                                                nodes: int, options: str) -> None:
    # A rank saves only once Slurm has killed the batch script and all that the script started.
    rank = script(Path("rank"), f"""
        trap 'echo term >>got.$RANKD_RANK' TERM
        {gate} &
        wait
        flock --shared script.lock sleep 1
        echo saved >>got.$RANKD_RANK""")
    job = script(Path("job"), f"exec 9>script.lock; flock 9; rankrun {options} {rank}; true")
    slurm.shell(f"sbatch -N {nodes} --ntasks-per-node 1 {job}").expect()
    gate.wait_for(nodes)
    slurm.shell("scancel --me").expect()

    def got() -> list[list[str]]:
        return [path.read_text().split() for path in Path().glob("got.*")]

    wait_until(lambda: sum("saved" in each for each in got()) == nodes,
               lambda: f"more than {got()}", 20)
    assert got() == nodes * [["term", "saved"]]
    wait_until(lambda: not slurm.processes(), "the end of the job's steps", 20)
    # The next run removes the folders of the lead, which was killed with the script.
    slurm.run("true").expect()


def test_ranks_are_confined_to_the_jobs_cpus_and_gpus(slurm: BareHosts) -> None:
    slurm.shell("salloc --no-shell --job-name other -w n1 -n 1 --gres=gpu:3").expect()
    # A rank that widens its own mask gets what its cgroup allows.
    show = script(Path("show"), """
        taskset -pc 0-1023 $$ >/dev/null
        echo $(hostname) $(grep Cpus_allowed_list /proc/self/status) $CUDA_VISIBLE_DEVICES \\
          $(for file in /dev/nvidia?; do /usr/bin/test -r $file && echo $file; done)""")
    job = script(Path("job"), f"""set -e
        srun ./{show} >theirs
        rankrun --gpus-per-rank 1 ./{show} >ours""")
    slurm.shell(f"sbatch --wait -N 2 --ntasks-per-node 1 --gres=gpu:1 {job}").expect()
    theirs, ours = (sorted(Path(name).read_text().splitlines()) for name in ("theirs", "ours"))
    assert ours == theirs
    assert [line.split()[3:] for line in ours] == [["0", "/dev/nvidia3"], ["0", "/dev/nvidia0"]]
