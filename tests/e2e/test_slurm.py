"""Under a real Slurm, with srun and Open MPI's mpirun as the measure."""

import json
import os
import shlex
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, Gate, Site, hpcc, ids, mpi_program, read_process, script, wait_until
from harness.bare_hosts import RIGS, BareHosts
from harness.gpus import imitate_gpus

WORLD = ("init", "world", "finalize")
WORLD_OF_FOUR = [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]
ONE_EACH = "-N 2 --ntasks-per-node 1"
SHOW_GPUS = "sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'"


@pytest.fixture
def slurm(site: Site, folder: Path) -> Iterator[BareHosts]:
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    with BareHosts(site.folder(), 2) as hosts:
        for host in hosts.names:
            imitate_gpus(hosts, host)
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2)
        yield hosts


def batch(slurm: BareHosts, size: str, commands: str) -> list[str]:
    """Runs a batch script, and gives the sorted lines of its output."""
    job = script(Path("job"), f"set -e\n{commands}")
    done = slurm.shell(f"sbatch --wait --output out {size} {job}", limit=180)
    assert done.code == 0, Path("out").read_text()
    return sorted(Path("out").read_text().splitlines())


def await_relay(slurm: BareHosts) -> int:
    """Gives the pid of the process that tells rankrun of Slurm's signals, once it listens."""
    def find() -> list[int]:
        return [process.pid for process in slurm.processes() if process.name == "rankctl"
                and "--in-step" in process.argv and process.blocks(signal.SIGUSR1)]

    wait_until(find, "the step for signals")
    return find()[0]


def hold_three_gpus_on_n2(slurm: BareHosts) -> None:
    slurm.shell("salloc --no-shell --job-name other -w n2 -n 1 --gres=gpu:3").expect()


def test_slurm_allocations_form_one_world(slurm: BareHosts) -> None:
    size = "-N 2 --ntasks-per-node 2"
    job = f"rankrun {mpi_program()} {' '.join(WORLD)}"
    assert slurm.shell(f"salloc {size} {job}").expect().lines == WORLD_OF_FOUR
    # There rankrun is itself on one of the job's nodes.
    slurm.shell(f"sbatch --wait --output out {size} --wrap '{job}'").expect()
    assert sorted(Path("out").read_text().splitlines()) == WORLD_OF_FOUR


@pytest.mark.parametrize("size", ["--ntasks-per-node 1", "--ntasks-per-node 2",
                                  "--ntasks-per-node 1 --cpus-per-task 2"])
def test_ranks_get_all_of_a_slurm_allocations_cpus(slurm: BareHosts, size: str) -> None:
    def cpus_of(launcher: str) -> set[int]:
        masks = slurm.shell(f"salloc -N 1 {size} {launcher} grep Cpus_allowed_l /proc/self/status")
        return {cpu for line in masks.expect().lines for cpu in ids(line.split()[1])}

    assert cpus_of("rankrun --bind-to none") == cpus_of("srun --whole")


def test_scancel_leaves_nothing(slurm: BareHosts, gate: Gate) -> None:
    job = slurm.spawn("salloc", "-N", 2, "--ntasks-per-node", 1, "rankrun", "sh", "-c",
                      f"setsid sleep 600 & {gate}")
    gate.wait_for(2)
    slurm.shell("scancel --me").expect()
    assert job.finish().code != 0


@pytest.mark.parametrize("nodes", [1, 2])
def test_ranks_of_a_cancelled_batch_job_can_save(slurm: BareHosts, folder: Path, gate: Gate,
                                                 nodes: int) -> None:
    # Here Slurm sends SIGTERM to every process of the job, ours included.
    rank = script(folder / "rank", f"""
        trap 'trap "" TERM; sleep 0.5; touch saved.$RANKD_RANK; exit' TERM
        {gate} &
        while :; do sleep 0.1; done""")
    slurm.shell(f"sbatch -N {nodes} --ntasks-per-node 1 --wrap 'rankrun {rank}'").expect()
    gate.wait_for(nodes)
    slurm.shell("scancel --me").expect()
    wait_until(lambda: len(list(folder.glob("saved.*"))) == nodes,
               lambda: "the ranks to save: " + (folder / "slurm-1.out").read_text(), 20)


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_cancelled_jobs_ranks_get_one_sigterm_and_their_whole_grace(slurm: BareHosts, gate: Gate,
                                                                      nodes: int) -> None:
    rank = script(Path("rank"), f"""
        trap 'echo term >>got.$RANKD_RANK' TERM
        {gate} &
        wait
        (trap '' TERM; sleep {15 if nodes == 2 else 1}) &
        until wait; do :; done
        echo saved >>got.$RANKD_RANK""")
    slurm.shell(f"sbatch -N {nodes} --ntasks-per-node 1 "
                f"--wrap 'rankrun --grace 25s {rank}'").expect()
    gate.wait_for(nodes)
    slurm.shell("scancel --me").expect()

    def got() -> list[list[str]]:
        return [path.read_text().split() for path in Path().glob("got.*")]

    wait_until(lambda: sum("saved" in each for each in got()) == nodes,
               lambda: f"more than {got()}")
    assert got() == nodes * [["term", "saved"]]


@pytest.mark.parametrize("has_heard", [True, False])
def test_ranks_get_their_grace_when_the_lead_is_killed_by_a_cancel(
        slurm: BareHosts, gate: Gate, has_heard: bool) -> None:
    # With cgroups, Slurm signals only a step's tasks, and kills what a batch script leaves.
    # Either can come first.
    # The rank outlasts its children, which a signal may reach first.
    rank = script(Path("rank"), f"trap 'sleep 1; touch saved; exit' TERM; {gate} & "
                                "while :; do sleep 600 & wait; done")
    job = slurm.spawn("salloc", "-w", "n2", "rankrun", rank)
    gate.wait_for(1)
    lead = slurm.find("head", "rankd-proxy").pid
    # The member hears nothing more from the lead, and the step lasts.
    os.kill(lead, signal.SIGSTOP)
    if has_heard:
        os.kill(slurm.find("n2", "rankd-proxy").pid, signal.SIGTERM)
    os.kill(lead, signal.SIGKILL)
    wait_until(Path("saved").exists, "the rank to save")
    assert job.finish().code != 0


def test_ranks_get_their_grace_however_slowly_the_batch_script_is_killed(slurm: BareHosts,
                                                                         gate: Gate) -> None:
    rank = script(Path("rank"), f"trap 'touch saved.$RANKD_RANK; exit' TERM; {gate} & "
                                "while :; do sleep 600 & wait; done")
    # The script outlasts rankrun, so that only this test kills anything.
    slurm.shell(f"sbatch {ONE_EACH} --wrap 'rankrun {rank}; RANKD_RANK=2 {gate}'").expect()
    gate.wait_for(2)
    [srun] = [each.pid for each in slurm.processes() if "--job-name=rankd" in each.argv]
    lead = slurm.find("n1", "rankd-proxy", "lead").pid
    for pid in slurm.find("n1", "rankrun").pid, srun:
        os.kill(pid, signal.SIGKILL)
    gate.wait_for(3)
    os.kill(lead, signal.SIGKILL)
    wait_until(lambda: len(list(Path().glob("saved.*"))) == 2, "the ranks to save")
    gate.open()
    slurm.run("true").expect()


@pytest.mark.parametrize(("nodes", "send"), [
    (1, "scancel --me --signal USR1"),
    (2, "scancel --me --signal USR1"),
    # With cgroups, Slurm signals the tasks of each step and nothing below them.
    (2, "tasks"),
    # A script passes on the signal of sbatch --signal=B:USR1.
    (2, "rankrun"),
])
def test_a_warning_signal_reaches_every_rank_once(slurm: BareHosts, nodes: int, send: str) -> None:
    # SIGUSR2 takes the longest way there is, so when it has come, no SIGUSR1 is still on its way.
    rank = Path("rank.py")
    rank.write_text("""import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2})
with open("got." + os.environ["RANKD_RANK"], "w", buffering=1) as got:
    while signal.sigwait({signal.SIGUSR1, signal.SIGUSR2}) == signal.SIGUSR1:
        print("usr1", file=got)
""")
    job = slurm.spawn("sbatch", "--wait", "-N", nodes, "--ntasks-per-node", 1, "--wrap",
                      f"rankrun /usr/bin/python3 {rank}")

    def got() -> list[list[str]]:
        return [path.read_text().split() for path in Path().glob("got.*")]

    wait_until(lambda: len(got()) == nodes, "the ranks")
    relay = await_relay(slurm)
    if send == "tasks":
        daemons = [slurm.find(host, "rankd-proxy", "join").pid for host in slurm.names]
        for pid in relay, *daemons:
            os.kill(pid, signal.SIGUSR1)
    elif send == "rankrun":
        os.kill(slurm.find("n1", "rankrun").pid, signal.SIGUSR1)
    else:
        slurm.shell(send).expect()
    wait_until(lambda: all(got()), lambda: f"the signal at every rank: {got()}")
    os.kill(relay, signal.SIGUSR2)
    job.finish().expect()
    assert got() == nodes * [["usr1"]]


def test_a_rank_has_its_own_hosts_variables(slurm: BareHosts) -> None:
    hold_three_gpus_on_n2(slurm)
    show = "sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURMD_NODENAME $MINE'"

    def under(launcher: str) -> list[str]:
        return batch(slurm, f"{ONE_EACH} --gres=gpu:1", f"export MINE=kept; {launcher} {show}")

    assert under("rankrun") == under("srun") == ["0 n1 kept", "3 n2 kept"]
    assert under("rankrun --gpus-per-rank 1") == under("srun")
    for option in "-x CUDA_VISIBLE_DEVICES", "-genv CUDA_VISIBLE_DEVICES 0":
        assert under(f"rankrun {option}") == ["0 n1 kept", "0 n2 kept"]
    assert batch(slurm, ONE_EACH, "export HOSTNAME=n1; rankrun printenv HOSTNAME") == ["n1", "n2"]


@pytest.mark.parametrize(("size", "gpus"), [
    (f"{ONE_EACH} --gpus 6", ["n1 0,1,2,3", "n2 0,1"]),
    ("-N 2 --ntasks-per-node 2 --gpus-per-task 2", 2 * ["n1 0,1,2,3"] + 2 * ["n2 0,1,2,3"]),
    (f"{ONE_EACH} --gpus-per-node 3 --mem-per-gpu 0", ["n1 0,1,2", "n2 0,1,2"]),
    ("-N 2 --gpus 4 --ntasks-per-gpu 1", None),
])
def test_ranks_see_all_of_the_jobs_gpus_on_their_host(slurm: BareHosts, size: str,
                                                      gpus: list[str] | None) -> None:
    seen = batch(slurm, size, f"rankrun --oversubscribe {SHOW_GPUS}")
    if gpus:
        assert seen == gpus
    else:
        assert sum(len(line.split(",")) for line in set(seen)) == 4


def test_gpus_for_each_task_may_be_described_as_slurm_24_does(slurm: BareHosts) -> None:
    assert batch(slurm, "-N 2 --ntasks-per-node 2 --gpus-per-task 2",
                 "unset SLURM_GPUS_PER_TASK; export SLURM_TRES_PER_TASK=gres/gpu=2\n"
                 f"rankrun -ppn 1 {SHOW_GPUS}") == ["n1 0,1,2,3", "n2 0,1,2,3"]


@pytest.mark.parametrize("rankrun", [
    "rankrun", "rankrun --host localhost",
    "eval $(rankctl up --dir kept --host n1); trap 'rankctl down --dir kept' EXIT; rankrun"])
def test_salloc_on_one_of_its_hosts_gives_ranks_only_the_grant(slurm: BareHosts,
                                                               rankrun: str) -> None:
    slurm.shell("salloc --no-shell --job-name other -w n1 -n 1 --gres=gpu:3").expect()
    show = script(Path("show"),
                  "echo $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status)")
    inside = script(Path("inside"), f"set -e; srun --cpu-bind=none ./{show}; {rankrun} ./{show}")
    job = slurm.shell(f"rsh n1 salloc -Q -w n1 -n 1 --gres=gpu:1 ./{inside}")
    theirs, ours = job.expect().lines
    assert ours == theirs and ours.startswith("3 ")


def test_a_host_of_the_step_is_lost_as_its_daemon_dies(slurm: BareHosts, gate: Gate) -> None:
    job = slurm.spawn("salloc", *ONE_EACH.split(), "rankrun", "--timeout", 20, gate)
    gate.wait_for(2)
    os.kill(slurm.find("n2", "rankd-proxy").pid, signal.SIGKILL)
    assert "the daemon on n2 has gone" in job.finish().expect(125).stderr


@pytest.mark.parametrize("cancel", ["", "--signal USR1", "--signal URG"])
def test_a_cancelled_sweep_resumes_and_each_task_finishes_once(slurm: BareHosts, gate: Gate,
                                                               cancel: str) -> None:
    # The first three finish. The next two are waiting at the gate when the signal comes.
    solver = script(Path("solver"), f"""trap 'exit 0' TERM USR1 URG
        [ $RANKD_ITEM -le 3 ] || {{ {gate} & wait $! || exit 0; }}
        {mpi_program()} {shlex.join(WORLD)} >>finished.$RANKD_ITEM""")
    sweep = f"exec rankrun --array 1-8 -n 2 --journal done --report report.json ./{solver}"
    size = "-N 2 --ntasks-per-node 2"
    slurm.spawn("sbatch", "--output", "first", *size.split(), "--wrap", sweep).finish().expect()
    gate.wait_for(4)
    await_relay(slurm)
    slurm.shell(f"scancel --me {cancel}").expect()
    # sbatch --wait can return 0 for a cancelled job whose script is still running.
    wait_until(lambda: not slurm.shell("squeue --noheader").expect().stdout, "the end of the job")
    assert "ExitCode=0:0" not in slurm.shell("scontrol show job 1").expect().stdout.split()
    assert "to resume, run the same command again" in Path("first").read_text()
    assert [task["state"] for task in json.loads(Path("report.json").read_text())["tasks"]] == (
        3 * ["succeeded"] + 2 * ["stopped"] + 3 * ["not-run"])
    gate.open()
    assert batch(slurm, size,
                 sweep) == ["rankrun: skipping 3 of 8 tasks, which have succeeded by done"]
    for item in range(1, 9):
        assert sorted(Path(f"finished.{item}").read_text().splitlines()) == [
            f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


@pytest.mark.parametrize("nodes", [1, 2])
def test_no_task_starts_while_a_warning_is_on_its_way_to_rankrun(slurm: BareHosts, gate: Gate,
                                                                 nodes: int) -> None:
    # With --grace, a job of one host has a step too, which the signal reaches.
    job = slurm.spawn("sbatch", "--wait", "-N", nodes, "--ntasks-per-node", 1, "--wrap",
                      f"rankrun --array 1-3 -n {nodes} --grace 5s --report report.json {gate}")
    ranks = gate.wait_for(nodes).values()
    relay = await_relay(slurm)
    os.kill(relay, signal.SIGSTOP)
    slurm.shell("scancel --me --signal USR1").expect()
    wait_until(lambda: all(not (rank := read_process(pid)) or rank.state == "Z" for pid in ranks),
               "the signal to end the ranks")
    # This is the delay that a busy host causes.
    time.sleep(1)
    os.kill(relay, signal.SIGCONT)
    job.finish().expect(128 + signal.SIGUSR1)
    assert len(gate.arrivals()) == nodes
    assert [task["state"] for task in json.loads(Path("report.json").read_text())["tasks"]] == [
        "stopped", "not-run", "not-run"]


def test_a_task_that_hears_a_slow_scheduler_first_has_not_succeeded(slurm: BareHosts) -> None:
    """A shell of the same name stands in for a slurmstepd that a busy host delays between two of
    the step's processes: it signals the rank, and the shepherd only once the rank has exited."""
    rank = script(Path("rank"), """trap 'exit 0' USR1
        [ $RANKD_ATTEMPT = 0 ] || exit 0
        echo $$ $PPID >pids; while :; do sleep 0.01; done""")
    shutil.copy("/bin/bash", "slurmstepd")
    Path("step").write_text(f"""mkfifo pids
        rankrun --array 1 --report report.json ./{rank} &
        read -r rank shepherd <pids
        kill -USR1 $rank
        while read -r _ _ state _ </proc/$rank/stat && [ $state != Z ]; do :; done
        for ((turn = 0; turn < 100000; ++turn)); do :; done
        kill -USR1 $shepherd
        wait""")
    assert "it was sent SIGUSR1, so it may not have finished" in batch(slurm, "-N 1",
                                                                       "./slurmstepd step")[0]
    assert json.loads(Path("report.json").read_text())["tasks"][0]["attempts"] == 2


def test_variables_for_the_users_own_steps_do_not_reach_ours(slurm: BareHosts) -> None:
    settings = ("SLURM_GRES=gpu:9 SLURM_MEM_PER_NODE=999999 SLURM_CPU_BIND=bad SLURM_LABELIO=1 "
                "SLURM_STDINMODE=none SLURM_CONSTRAINT=absent SLURM_THREADS_PER_CORE=9 "
                "SLURM_EXPORT_ENV=NONE SRUN_CPUS_PER_TASK=99 SLURM_WORKING_DIR=/absent "
                "SLURM_BCAST=/absent/x SLURM_DISTRIBUTION=arbitrary SLURM_MPI_TYPE=absent")
    assert batch(slurm, ONE_EACH, f"{settings} rankrun printenv SLURM_GRES") == 2 * ["gpu:9"]


def test_a_heterogeneous_allocation_is_one_job(slurm: BareHosts) -> None:
    size = "-N 1 -n 1 : -N 1 -n 2"
    job = slurm.shell(f"salloc {size} rankrun --verbose hostname").expect()
    assert job.lines == ["n1", "n2", "n2"]
    assert job.stderr.count("running srun") == 1
    assert batch(slurm, size, f"rankrun {mpi_program()} {shlex.join(WORLD)}") == [
        f"rank={rank} size=3 sum=3 shared={min(rank + 1, 2)} app=0" for rank in range(3)]


def test_rankrun_works_inside_a_step_and_beside_one(slurm: BareHosts) -> None:
    assert batch(slurm, ONE_EACH, "srun -N 1 -n 1 rankrun hostname") == ["n1", "n2"]
    assert batch(slurm, ONE_EACH, """
        mkfifo started ended
        srun sh -c 'test $SLURM_PROCID = 1 || { echo >started; cat ended; }' &
        read -r line <started
        rankrun hostname
        : >ended
        wait""") == ["n1", "n2"]
    # The user's own step gets all of the job's CPUs while ours are running.
    assert batch(slurm, ONE_EACH, "rankrun -n 2 sh -c 'test $RANKD_RANK = 1 || "
                 "SLURM_CPU_BIND=none srun -N 2 -n 2 --immediate=20 hostname'") == ["n1", "n2"]


def test_the_daemons_step_is_never_an_external_launchers(slurm: BareHosts, folder: Path) -> None:
    # From 23.11, Slurm asks for that option in these variables, and then ignores --no-kill.
    script(folder / "srun",
           '''echo "$* $SLURM_EXTERNAL_LAUNCHER" >>calls; exec /usr/bin/srun "$@"''')
    asked = "HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher SLURM_EXTERNAL_LAUNCHER=external"
    assert batch(slurm, ONE_EACH, f"{asked} PATH={folder}:$PATH rankrun hostname") == ["n1", "n2"]
    [daemons] = [call for call in Path("calls").read_text().splitlines() if "rankd-proxy" in call]
    assert "--no-kill" in daemons and "external" not in daemons


def test_all_hosts_ranks_are_in_one_step_and_have_its_credentials(slurm: BareHosts) -> None:
    # A task prolog stands in for Slingshot's plugin, which sets variables for each step and host.
    prolog = script(Path("prolog").absolute(), """
        echo export SLINGSHOT_VNIS=$SLURM_STEP_ID
        echo export SLINGSHOT_SVC_IDS=$SLURMD_NODENAME""")
    show = script(Path("show"), "echo $SLURM_STEP_ID $SLINGSHOT_VNIS $SLINGSHOT_SVC_IDS")
    batch(slurm, ONE_EACH, f"""export SLURM_TASK_PROLOG={prolog}
        rankrun ./{show} >from-script
        srun -N 1 -n 1 rankrun ./{show} >from-step""")
    for name in "from-script", "from-step":
        seen = sorted(line.split() for line in Path(name).read_text().splitlines())
        step = seen[0][0]
        assert seen == [[step, step, "n1"], [step, step, "n2"]]


def test_a_job_of_one_host_has_a_step_only_if_a_fabric_needs_it(slurm: BareHosts) -> None:
    show = "rankrun sh -c 'echo ${SLURM_STEP_ID:+step}'"
    batch(slurm, "-N 1", f"""
        {show} >plain
        mkdir -p /sys/class/cxi/cxi0
        {show} >slingshot
        SLURM_NETWORK=no_vni {show} >declined""")
    assert [Path(name).read_text() for name in ("plain", "slingshot", "declined")] == [
        "\n", "step\n", "\n"]


def test_a_failed_node_costs_only_its_own_ranks(slurm: BareHosts, gate: Gate) -> None:
    job = slurm.spawn("sbatch", "--wait", "--no-kill", "--output", "out", *ONE_EACH.split(),
                      "--wrap", f"rankrun --keep-going {gate} hostname")
    doomed = gate.wait_for(2)[1]
    slurm.shell("scontrol update nodename=n2 state=down reason=test").expect()
    wait_until(lambda: all(each.pid != doomed for each in slurm.processes()), "the loss of n2")
    gate.open()
    job.finish()
    assert {"n1", "rank 0: 0", "rank 1: lost"} <= set(Path("out").read_text().splitlines())
    # The next run there removes the folders of the daemon that Slurm has killed.
    slurm.shell("rsh n2 rankrun true").expect()


def test_hpc_challenge_runs_through_the_open_mpi_folder_on_gpu_hosts(slurm: BareHosts) -> None:
    hold_three_gpus_on_n2(slurm)
    wrapper = script(Path("on-gpu"), 'echo $(hostname) $CUDA_VISIBLE_DEVICES; exec "$@"')

    def results(path: str) -> tuple[list[str], dict[str, str]]:
        hpcc.prepare()
        lines = batch(slurm, f"{ONE_EACH} --gres=gpu:1",
                      f"PATH={path}:$PATH\n"
                      f"mpirun --allow-run-as-root --bind-to none ./{wrapper} hpcc")
        return lines, hpcc.results()

    os.symlink("/usr/bin/mpirun.openmpi", "mpirun")
    expected = results(os.getcwd())
    assert expected[0] == ["n1 0", "n2 3"]
    assert (expected[1]["Success"], expected[1]["CommWorldProcs"]) == ("1", "2")
    assert results(str(BUILD / "drop-in/openmpi")) == expected
