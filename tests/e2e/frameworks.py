"""Real PyTorch, Lightning and JAX, beside torchrun and mpirun. scripts/test-torch runs this."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Site, script
from harness.bare_hosts import RIGS, BareHosts
from harness.peers import OPEN_MPIS_LAUNCHER

TORCH = ("--env-preset", "torch")
BIN = Path(os.environ["RANKD_TORCH"], "bin")
TWO_HOSTS = ("--rsh", "rsh", "-H", "n1,n2")

# Programs that also run under mpirun or torchrun write whole lines, since those mix partial ones.
JAX = """import jax, os
jax.distributed.initialize()
from jax.experimental.multihost_utils import process_allgather
total = process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()
os.write(1, f"result {jax.process_index()} {jax.process_count()} {total}\\n".encode())
"""
LIGHTNING = """import os, lightning, torch
fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=2, num_nodes=2)
fabric.launch()
total = fabric.all_reduce(torch.tensor(fabric.global_rank), reduce_op="sum")
print("result", type(fabric.strategy.cluster_environment).__name__, fabric.global_rank, int(total))
# Without this, gloo often aborts the process at its exit, under torchrun too.
torch.distributed.destroy_process_group()
"""
FAILURE = """import os, sys
from torch.distributed.elastic.multiprocessing.errors import record

@record
def main():
    if os.environ["RANK"] == "1":
        raise ValueError("the loss is not a number")
main()
"""


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env |= {"PATH": f"{BIN}:{hosts.env['PATH']}", "GLOO_SOCKET_IFNAME": "eth0"}
        yield hosts


def results(text: str) -> list[str]:
    return sorted(line[line.index("result"):] for line in text.splitlines() if "result" in line)


@pytest.mark.parametrize("launcher", [
    "rankrun --env-preset jax --rsh rsh -H n1,n2",
    f"{BUILD}/drop-in/openmpi/mpirun --mca plm_rsh_agent rsh -H head,n2",
    f"{OPEN_MPIS_LAUNCHER} --mca plm_rsh_agent rsh -H head,n2"], ids=["preset", "folder", "mpirun"])
def test_jax_needs_no_arguments(hosts: BareHosts, launcher: str) -> None:
    Path("sum.py").write_text(JAX)
    done = hosts.shell(f"TMPDIR=$PWD {launcher} {BIN}/python sum.py", limit=180).expect()
    assert results(done.stdout) == ["result 0 2 3", "result 1 2 3"]


def test_lightning_and_jax_run_under_torchruns_slurm_header(hosts: BareHosts) -> None:
    Path("fabric.py").write_text(LIGHTNING)
    Path("sum.py").write_text(JAX)
    hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
    hosts.start_service(RIGS / "slurm", 2)
    job = script(Path("job"), """set -e
        rankrun --env-preset torch -ppn 2 -x TMPDIR=$PWD fabric.py
        rankrun --env-preset jax -ppn 2 -x TMPDIR=$PWD sum.py""")
    done = hosts.shell(f"sbatch --wait -o out -N 2 --ntasks-per-node 1 -c 2 {job}", limit=400)
    output = Path("out").read_text()
    assert done.code == 0, output
    assert results(output) == [f"result {rank} 4 10" for rank in range(4)] + [
        f"result TorchElasticEnvironment {rank} 6" for rank in range(4)]


def test_a_recorded_exception_ends_the_summary(hosts: BareHosts) -> None:
    Path("fail.py").write_text(FAILURE)
    done = hosts.run(*TORCH, *TWO_HOSTS, "--output-dir", "logs", "-x", f"TMPDIR={Path.cwd()}",
                     "fail.py", limit=180).expect(1)
    assert "rank 1's exception:" in done.stderr
    assert done.stderr.endswith("  ValueError: the loss is not a number\n")


def test_ranks_get_every_variable_that_torchrun_sets(site: Site) -> None:
    Path("names.py").write_text(
        "import os; os.write(1, b''.join(name + b'\\n' for name in os.environb))")
    shell, env = site.standalone, {"TMPDIR": str(Path.cwd()), "PYTHON_EXEC": str(BIN / "python")}
    theirs = shell.spawn(BIN / "torchrun", "--nproc-per-node", 2, "names.py", env=env).finish(180)
    ours = shell.run(*TORCH, "-n", 2, "names.py", env=env)
    # Importing torch leaves these in torchrun's own process.
    imported = ("KMP_", "TORCHINDUCTOR_", "TORCHELASTIC_SIGNALS_TO_HANDLE")
    wanted = {name for name in theirs.expect().lines if not name.startswith(imported)}
    assert "ROLE_RANK" in wanted and wanted <= set(ours.expect().lines)


def test_a_torchrun_script_survives_a_killed_rank(site: Site) -> None:
    python = BIN / "python"
    program = SOURCE / "docs/examples/train.py"
    hosts = site.hosts(2)
    hosts.env["GLOO_SOCKET_IFNAME"] = "eth0"
    # torch leaves files there.
    scratch = {"TMPDIR": str(Path.cwd())}
    job = hosts.start(*TORCH, "--retries", 1, "-ppn", 1, "--bind-to", "none", "-x", "TMPDIR",
                      python, "-u", program, env=scratch)
    job.wait_for_stdout("step 20 ", limit=180)
    os.kill(hosts.show(hosts.last_job())["ranks"][1]["pid"], signal.SIGKILL)
    ended = job.finish(180).expect()
    assert "resuming from step" in ended.stdout and len(ended.report["attempts"]) == 2
    assert ended.column("host") == ["n1", "n2"]

    Path("checkpoint.pt").unlink()
    theirs = site.standalone.spawn(python.with_name("torchrun"), "--nproc-per-node", 2, program,
                                   env={"GLOO_SOCKET_IFNAME": "lo", **scratch}).finish(180).expect()
    assert ended.stdout.splitlines()[-1] == theirs.stdout.splitlines()[-1]
    assert "on 2 ranks" in ended.stdout.splitlines()[-1]
