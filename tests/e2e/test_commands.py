"""Each rank gets its own command, and the caller's surroundings."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import Cluster, Launcher, Running, mpi_program

DEBUGGER = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:"


def test_each_program_has_its_hosts_directory_and_variables(cluster: Cluster, folder: Path) -> None:
    (folder / "sub").mkdir()
    show = ["sh", "-c", 'echo $RANKD_RANK $RANKD_APP $RANKD_HOST $(pwd -P) $OWN/$ALL']
    job = cluster.run("-genv", "ALL", "all", "-n", 1, "-H", "n2", "-wdir", "sub", "-x", "OWN=a",
                      *show, ":", "-n", 2, "-H", "n1:2", "-env", "OWN", "b", *show).expect()
    assert job.lines == [f"0 0 n2 {folder}/sub a/all", f"1 1 n1 {folder} b/all",
                         f"2 1 n1 {folder} b/all"]


@pytest.mark.parametrize("option", ["--app", "-configfile"])
def test_appfile(cluster: Cluster, option: str) -> None:
    Path("apps").write_text(f"""# A server and its workers.
        -n 1 --host n2 {mpi_program()} init world finalize "print=the server"
        -n 2 --host n1:2 {mpi_program()} \\
            init world finalize
    """)
    assert cluster.run(option, "apps").expect().lines == [
        "rank=0 size=3 sum=3 shared=1 app=0", "rank=1 size=3 sum=3 shared=2 app=1",
        "rank=2 size=3 sum=3 shared=2 app=1", "the server"]


def test_multi_prog(cluster: Cluster) -> None:
    Path("programs").write_text("0 echo server\n1,3 echo reader %t %o\n* echo worker %t\n")
    job = cluster.run("-n", 4, "-ppn", 2, "--multi-prog", "programs").expect()
    assert job.lines == ["reader 1 0", "reader 3 1", "server", "worker 2"]


def test_placeholders(cluster: Cluster) -> None:
    job = cluster.run("-ppn", 2, "--expand", "-x", "WHERE=%{host}:%{local_rank}/%{local_size}",
                      "sh", "-c", "echo %{5000+rank} %{node} %{size} $WHERE %{job} %%{rank}")
    number = job.expect().report["job"]
    assert job.lines == [f"{5000 + rank} {rank // 2} 4 n{rank // 2 + 1}:{rank % 2}/2 {number} "
                         "%{rank}" for rank in range(4)]


def test_wrappers_and_variables_for_some_ranks(cluster: Cluster) -> None:
    job = cluster.run("-ppn", 2, "--wrap", "0,3:env A=wrap", "-gtool", "env B=gtool:2-3",
                      "--rank-env", "1-2:C=own", "sh", "-c", "echo $RANKD_RANK $A $B $C").expect()
    assert job.lines == ["0 wrap", "1 own", "2 gtool own", "3 wrap gtool"]


def start_jvms(cluster: Cluster, *options: str, jvm_options: tuple[str, ...] = ()) -> Running:
    Path("Main.java").write_text("""
        class Main {
          public static void main(String[] args) throws Exception {
            System.out.println("ready");
            System.in.read();
          }
        }""")
    job = cluster.start("-n", 3, "-ppn", 2, "-l", "--stdin", "all", "--expand", *options, "java",
                        "-Xmx64m", "-XX:TieredStopAtLevel=1", *jvm_options, "Main.java",
                        stdin=subprocess.PIPE)
    job.wait_for_stdout("ready", 3, limit=180)
    return job


def end_jvms(job: Running) -> None:
    assert job.process.stdin
    job.process.stdin.close()
    job.finish().expect()


def test_each_jvm_listens_on_its_own_port(cluster: Cluster) -> None:
    job = start_jvms(cluster, jvm_options=(DEBUGGER + "%{port}",))
    number = cluster.last_job()
    ports = [rank["port"] for rank in cluster.show(number)["ranks"]]
    assert len(set(ports)) == 3
    shown = cluster.ctl("show", number).expect().stdout
    for rank, port in enumerate(ports):
        assert str(port) in shown
        assert f"[{rank}] Listening for transport dt_socket at address: {port}\n" in job.stdout
        with socket.create_connection(("127.0.0.1", port), timeout=60) as debugger:
            debugger.sendall(b"JDWP-Handshake")
            assert debugger.makefile("rb").read(14) == b"JDWP-Handshake"
    end_jvms(job)


def test_only_rank_0s_jvm_gets_the_option(cluster: Cluster) -> None:
    job = start_jvms(cluster, "--rank-env", f"0:JAVA_TOOL_OPTIONS={DEBUGGER}%{{port}}")
    assert [line[:3] for line in job.stdout.splitlines() if "Listening" in line] == ["[0]"]
    end_jvms(job)


def test_the_callers_state_reaches_remote_ranks(cluster: Cluster, folder: Path) -> None:
    job = cluster.shell("""umask 027; ulimit -S -n 321 -s 4321 -c 0
        NOTE='two  words' rankrun --host n2 sh -c \\
            'echo "$NOTE" $(pwd -P) $(umask) $(ulimit -n) $(ulimit -s) $(ulimit -c)'""").expect()
    assert job.lines == [f"two  words {folder} 0027 321 4321 0"]


def test_bytes_arrive_unchanged(launcher: Launcher) -> None:
    words = [b"\xff\xfe", b"", b"a b", b"$HOME", b"*", b"%{rank}", b"-n", b"line\nbreak", b"'\"\\"]
    Path(directory := os.fsdecode(b"caf\xe9")).mkdir()
    job = launcher.run("-n", 1, "sh", "-c", r'printf "%s\0" "$ODD" "${PWD##*/}" "$@"', "sh", *words,
                       env={"ODD": os.fsdecode(b"\x80=\n")}, cwd=directory).expect()
    assert job.out.split(b"\0")[:-1] == [b"\x80=\n", b"caf\xe9", *words]


def test_what_the_runtime_tells_a_rank(cluster: Cluster) -> None:
    def variables(*options: str) -> dict[str, str]:
        job = cluster.run("-n", 3, "-ppn", 2, *options, "sh", "-c",
                          "[ $RANKD_RANK != 2 ] || exec env -0", env={"MINE": "1"}).expect()
        return dict(entry.split("=", 1) for entry in job.stdout.split("\0")[:-1])

    told = variables()
    assert told.items() >= {
        "RANKD_JOB": cluster.last_job(), "RANKD_RANK": "2", "RANKD_SIZE": "3", "RANKD_APP": "0",
        "RANKD_LOCAL_RANK": "0", "RANKD_LOCAL_SIZE": "1", "RANKD_HOST": "n2", "RANKD_CPUS": "0",
        "OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1", "MINE": "1"}.items()
    told = variables("--dialect", "mpich", "-genvnone")
    assert (told["MPI_LOCALRANKID"], told["MPI_LOCALNRANKS"]) == ("0", "1")
    assert not told.keys() & {"MINE", "OMPI_COMM_WORLD_RANK"}


def test_a_rank_inherits_no_stray_descriptor_or_signal_setting(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, "sh", "-c", "echo $PMI_FD >&2; ls /proc/$$/fd").expect()
    assert set(job.lines) == {"0", "1", "2", job.stderr.strip()}
    job = launcher.run("-n", 1, "grep", "^Sig[BI]", "/proc/self/status").expect()
    assert [int(line.split()[1], 16) for line in job.lines] == [0, 0]
