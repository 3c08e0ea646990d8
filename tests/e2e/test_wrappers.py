"""Ranks behind wrappers that do what containers do. containers.py has the real runtimes."""

import re
import signal
import sys
from pathlib import Path

from harness import BUILD, MPICH, Gate, Launcher, PersonalCluster, mpi_program, script
from harness.machine import need_root
from harness.stacks import ctl, running_job

WORLD = ("init", "world", "finalize")
WORLD_OF_TWO = [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]
MPICH_STEPS = mpi_program("steps", MPICH)
CLOSE_THE_DESCRIPTOR = ("bash", "-c", 'exec "$@" 10<&-', "-")
SUBPROCESS = (sys.executable, "-c", "import subprocess, sys; exit(subprocess.call(sys.argv[1:]))")
STRANGER = ("setpriv", "--reuid", 61004, "--regid", 61004, "--clear-groups")
UNCONNECTED = r"rankrun: ranks? \S+ on \S+ loaded libmpi\S+ and did not connect"


def test_a_port_serves_ranks_whose_wrapper_closes_the_descriptor(cluster: PersonalCluster) -> None:
    job = cluster.run("--pmi-port", "-n", 4, "-ppn", 2, *CLOSE_THE_DESCRIPTOR, MPICH_STEPS, *WORLD)
    assert job.expect().lines == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


def test_a_port_serves_pmi2(cluster: PersonalCluster) -> None:
    client = ("-n", 4, "-ppn", 2, BUILD / "tests/e2e/pmi2_client")
    assert cluster.run("--pmi-port", *client).expect().lines == cluster.run(*client).expect().lines


def test_python_needs_no_option_to_start_an_mpi_program(standalone: Launcher, folder: Path) -> None:
    assert standalone.run("-n", 2, *SUBPROCESS, MPICH_STEPS, *WORLD).expect().lines == WORLD_OF_TWO
    driver = folder / "driver"
    driver.write_text(f"#!{sys.executable}\nimport subprocess, sys\n"
                      "for _ in range(2): subprocess.check_call(sys.argv[1:])\n")
    driver.chmod(0o755)
    job = standalone.run("-n", 2, driver, MPICH_STEPS, *WORLD).expect()
    assert job.lines == sorted(WORLD_OF_TWO * 2)


def test_the_variable_chooses_between_the_descriptor_and_the_port(standalone: Launcher) -> None:
    show = ("-n", 1, sys.executable, "-c", "import os; print(*os.environ)")
    assert "PMI_FD" in standalone.run(*show, env={"RANKD_PMI_PORT": "0"}).expect().stdout.split()
    refused = standalone.run(*show, env={"RANKD_PMI_PORT": "yes"}).expect(125)
    assert 'RANKD_PMI_PORT: "yes" is not 0 or 1' in refused.stderr


def test_the_port_turns_away_other_users_and_a_ranks_second_program(standalone: Launcher,
                                                                    gate: Gate) -> None:
    need_root("to act as another user")
    job = standalone.start("--pmi-port", "-n", 2, MPICH_STEPS, "0@run=echo $PMI_PORT", "init",
                           f"run={gate}", "world", "finalize")
    gate.wait_for(2)
    address = job.stdout.strip().replace(":", "/")
    abort = (f"trap '' PIPE; exec 3<>/dev/tcp/{address} || exit; echo cmd=initack pmiid=1 >&3; "
             "read -r reply <&3; echo cmd=abort >&3; cat <&3 >/dev/null; echo $reply")
    assert standalone.spawn(*STRANGER, "bash", "-c", abort).finish().expect().stdout == "\n"
    standalone.shell(abort).expect()
    gate.open()
    assert job.finish().expect().lines[1:] == WORLD_OF_TWO


def test_ranks_that_lose_their_variables_are_reported_once(launcher: Launcher, steps: Path) -> None:
    job = launcher.run("-n", 2, "env", "-i", "PATH=/usr/bin", f"TMPDIR={Path.cwd()}",
                       "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", steps, *WORLD)
    assert [line.split()[1] for line in job.expect().lines] == ["size=1"] * 2
    assert len(re.findall(UNCONNECTED + ".*cleared the environment", job.stderr)) == 1


def test_a_closed_descriptor_is_reported_while_the_ranks_run(standalone: Launcher) -> None:
    job = standalone.start("-n", 2, *CLOSE_THE_DESCRIPTOR, MPICH_STEPS, "pause")
    job.wait_for_stderr("closed the descriptor in PMI_FD, so pass --pmi-port")
    job.signal(signal.SIGTERM)
    job.finish().expect(143)


def test_ranks_that_connect_or_use_no_mpi_are_not_reported(standalone: Launcher,
                                                           steps: Path) -> None:
    program = str(steps)
    for command in [program, *WORLD], [program, "run=ls -R /usr/include"], ["env", "-i", "true"]:
        assert standalone.run("-n", 2, *command).expect().stderr == ""


def test_a_script_that_calls_apptainer_gets_copies_and_a_nested_job_its_own(standalone: Launcher,
                                                                            folder: Path) -> None:
    wrapper = script(folder / "wrapper", """
        [ -z "$NEVER" ] || apptainer exec image
        echo $PMIX_RANK $APPTAINERENV_PMIX_RANK $(rankrun -n 1 env | grep -c ^APPTAINERENV_)""")
    assert standalone.run("-n", 2, wrapper).expect().lines == ["0 0 0", "1 1 0"]


def test_exec_names_the_program_below_a_wrapper(launcher: Launcher, gate: Gate) -> None:
    run = launcher.start("-n", 1, *SUBPROCESS, MPICH_STEPS, f"run={gate}")
    gate.wait_for(1)
    job = running_job(launcher, run)
    found = ctl(launcher, "exec", job, "--", "readlink", "/proc/%{pid}/exe").expect()
    assert found.stdout == f"{MPICH_STEPS}\n"
    gate.open()
    run.finish().expect()
