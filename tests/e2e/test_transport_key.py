"""The job key that Omni-Path's transports take from the launcher."""

import re
from pathlib import Path

from harness import OPEN_MPI, Launcher, PersonalCluster, mpi_program

KEY = "OMPI_MCA_orte_precondition_transports"


def test_each_job_has_one_key_of_its_own(cluster: PersonalCluster) -> None:
    def key(*options: str, inherited: str = "") -> str:
        job = cluster.run("-n", 4, "-ppn", 2, *options, "printenv", KEY, env={KEY: inherited})
        [only] = set(job.expect().lines)
        assert job.column("host") == ["n1", "n1", "n2", "n2"]
        return only

    first = key()
    assert re.fullmatch("[0-9a-f]{16}-[0-9a-f]{16}", first)
    assert key(inherited=first) != first
    assert key("-x", f"{KEY}={first}") == first


def test_a_job_that_open_mpi_spawns_has_its_parents_key(launcher: Launcher) -> None:
    # The program spawns its own argv[0].
    wrapper = Path("wrapper").absolute()
    wrapper.write_text(f"""#!/bin/bash
        echo "${KEY}" >>keys
        exec -a "$0" {mpi_program("dynamic", OPEN_MPI)} "$@"\n""")
    wrapper.chmod(0o755)
    job = launcher.run("-n", 1, "--oversubscribe", wrapper, "spawn", 2).expect()
    assert job.lines == 2 * ["child world=2 merged=3"] + ["parent world=1 merged=3"]
    keys = Path("keys").read_text().split()
    assert keys and keys == 3 * keys[:1]


def test_the_key_is_handed_down_by_spawns_that_carry_no_variables(cluster: PersonalCluster) -> None:
    # Each generation speaks PMI-1 to spawn the next, and waits for the answer.
    Path("rank").write_text(f"""
        ask() {{ printf '%s\\n' "$@" >&$PMI_FD; read -r reply <&$PMI_FD; }}
        echo "$1 ${KEY}"
        ask 'cmd=init pmi_version=1 pmi_subversion=1'
        [ $1 = 2 ] || ask mcmd=spawn nprocs=1 execname=bash totspawns=1 arg1=$0 arg2=$(($1 + 1)) \\
          endcmd
        ask cmd=finalize""")
    lines = cluster.run("-n", 1, "bash", "rank", 0).expect().lines
    key = lines[0].split()[1]
    assert lines == [f"{generation} {key}" for generation in range(3)]
