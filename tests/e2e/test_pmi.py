"""PMI-2 through Slurm's client library, and what PMI-1 has beyond wire-up."""

import signal
import sys
from typing import Any

import pytest

from harness import BUILD, Finished, Launcher, PersonalCluster

PMI2_CLIENT = BUILD / "tests/e2e/pmi2_client"
SPEAK_PMI1 = """
    ask() { printf '%s\\n' "$@" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask "cmd=init pmi_version=1 pmi_subversion=1"
"""


def test_pmi2_exchanges_pairs_node_attributes_and_names(cluster: PersonalCluster) -> None:
    job = cluster.run("-ppn", 2, "-n", 3, PMI2_CLIENT, ":", "-n", 1, PMI2_CLIENT).expect()
    assert job.lines == [f"rank={rank} size=4 app={rank // 3} next=from;{(rank + 1) % 4} "
                         f"leader=key-{rank // 2 * 2} port=somewhere" for rank in range(4)]


def test_pmi2_spawns(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, PMI2_CLIENT, "spawn").expect()
    assert job.lines == [f"child {rank} of 2: two words" for rank in range(2)]


def test_pmi2_aborts(launcher: Launcher) -> None:
    job = launcher.run("-n", 2, "--oversubscribe", PMI2_CLIENT, "abort").expect(1)
    assert job.report["cause"]["outcome"] == "aborted" and "out of luck" in job.stderr


def test_a_pmi1_child_finds_its_pairs_and_its_parents_universe(cluster: PersonalCluster) -> None:
    child = SPEAK_PMI1.replace("\n", ";").lstrip(";") + (
        'ask "cmd=get key=PORT"; echo $(pwd) $A $PMI_SPAWNED $RANKD_HOST ${reply##* };'
        "ask cmd=get_universe_size; echo $reply; ask cmd=finalize")
    parent = SPEAK_PMI1 + """
        ask mcmd=spawn nprocs=1 execname=bash totspawns=1 arg1=-c "arg2=$0" preput_key_0=PORT \\
            preput_val_0=7 info_key_0=host info_val_0=n2 info_key_1=wdir info_val_1=/usr endcmd
        echo $reply; ask cmd=finalize"""
    job = cluster.run("-n", 1, "-x", "A=a", "bash", "-c", parent, child).expect()
    assert job.lines == ["/usr a 1 n2 value=7", "cmd=spawn_result rc=0",
                         "cmd=universe_size size=16"]


def test_pmi1_names_last_from_publish_to_unpublish(launcher: Launcher) -> None:
    requests = ["publish_name service=s port=p", "publish_name service=s port=q",
                "lookup_name service=s", "unpublish_name service=s", "unpublish_name service=s",
                "lookup_name service=s"]
    commands = SPEAK_PMI1 + 'for each; do ask "cmd=$each"; echo $reply; done; ask cmd=finalize'
    replies = launcher.run("-n", 1, "bash", "-c", commands, "-", *requests).expect().stdout
    assert ["rc=0" in line for line in replies.splitlines()] == [True, False, True, True, False,
                                                                 False]
    assert "port=p\n" in replies


@pytest.mark.parametrize("sent, message", [
    ("echo nonsense", 'PMI-1 request: "nonsense" does not begin with cmd='),
    ("head -c 600000 /dev/zero", "PMI-1 request: it has over 524288 bytes"),
    ("echo cmd=init pmi_version=2; echo nonsense", 'PMI-2 request: "nonsen" is not a length')])
def test_a_malformed_request_fails_only_its_own_job(cluster: PersonalCluster, sent: str,
                                                    message: str) -> None:
    job = cluster.run("-n", 1, "bash", "-c", f"({sent}) >&$PMI_FD; exec sleep infinity")
    assert f"rank 0: malformed {message}" in job.expect(125).stderr
    cluster.run("-n", 1, "true").expect()


# What MPICH 4.1 and later do when a program that no launcher started first needs one. other_mpis.py
# has the real library.
SINGLETON = """
import os, socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
mpiexec = subprocess.Popen([sys.argv[1], "-pmi_args", str(listener.getsockname()[1]),
                            "default_interface", "default_key", str(os.getpid())])
link = listener.accept()[0].makefile("rw")
print(link.readline(), end="", flush=True)
for request in sys.argv[2:]:
    print(request, file=link, flush=True)
    print(link.readline(), end="", flush=True)
link.close()
exit(mpiexec.wait())
"""


def run_singleton(launcher: Launcher, child: str, *more: str, **options: Any) -> Finished:
    spawn = f"mcmd=spawn\nnprocs=1\nexecname=sh\narg1=-c\narg2={child}\nendcmd"
    return launcher.spawn(sys.executable, "-c", SINGLETON, BUILD / "drop-in/mpich/mpiexec",
                          "cmd=singinit pmi_version=1 pmi_subversion=1 stdio=yes authtype=none",
                          "cmd=init pmi_version=1 pmi_subversion=1", spawn, *more,
                          **options).finish()


def test_a_program_with_no_launcher_spawns(launcher: Launcher) -> None:
    lines = run_singleton(launcher, "echo child", "cmd=finalize").expect().lines
    assert {"child", "cmd=singinit authtype=none", "cmd=spawn_result rc=0"} <= set(lines)
    assert any(line.startswith("cmd=singinit_info versionok=yes stdio=no kvsname=rankd_")
               for line in lines)


def test_a_program_with_no_launcher_is_stopped_if_its_launch_is_refused(
        standalone: Launcher) -> None:
    ended = run_singleton(standalone, "true", env={"RANKD_PMI_PORT": "yes"})
    assert "is not 0 or 1" in ended.expect(-signal.SIGTERM).stderr


def test_the_arguments_of_another_programs_launcher_are_refused(standalone: Launcher) -> None:
    for values in ("5000", "a", "b", "1"), ("5000",):
        refused = standalone.run("-pmi_args", *values, report=False).expect(125)
        assert "-pmi_args is for MPICH's own use" in refused.stderr
