"""Getting into a job: `rankctl exec`, and rankrun --pty."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Cluster, Gate, Launcher, Site, Terminal, is_alive, mpi_program, wait_until
from harness.stacks import await_stacks, ctl, end, running_job


def test_a_command_has_the_ranks_surroundings_without_its_wire_up(launcher: Launcher,
                                                                  gate: Gate) -> None:
    Path("elsewhere").mkdir()
    run = launcher.start("-n", 1, gate, ":",
                         "-n", 1, "-wdir", "elsewhere", "-env", "OWN", "1", gate)
    pid = gate.wait_for(2)[1]
    job = running_job(launcher, run)
    probe = 'echo $RANKD_RANK $OWN ${PWD##*/} "$@" $(env | grep -c ^PMI); echo odd >&2; exit 7'
    done = ctl(launcher, "exec", job, "--rank", 1, "--", "sh", "-c", probe, "sh", "pid=%{pid}",
               "[a,b]", "top", "--json").expect(7)
    assert (done.stdout, done.stderr) == (f"1 1 elsewhere pid={pid} [a,b] top --json 0\n", "odd\n")
    for file, field in ("cgroup", ""), ("status", "Cpus_allowed_list"):
        theirs = [line for line in Path(f"/proc/{pid}/{file}").open() if field in line]
        assert ctl(launcher, "exec", job, "--rank", 1, "--", "grep", field,
                   f"/proc/self/{file}").stdout == "".join(theirs)
    data = os.urandom(3 << 20)
    assert ctl(launcher, "exec", job, "--", "cat", input=data).expect().out == data
    ctl(launcher, "exec", job, "--", "true", input=data).expect()
    ctl(launcher, "exec", job, "--", "sh", "-c", "kill -9 $$").expect(137)
    assert "cannot run absent" in ctl(launcher, "exec", job, "--", "absent").expect(127).stderr
    assert "no rank 2" in ctl(launcher, "exec", job, "--rank", 2, "--", "true").expect(125).stderr
    assert "needs a command" in ctl(launcher, "exec", job).expect(125).stderr
    gate.open()
    assert run.finish().expect().stdout == ""


def test_a_command_ends_with_its_client_and_with_the_job(launcher: Launcher, gate: Gate) -> None:
    run = launcher.start("-n", 1, gate)
    gate.wait_for(1)
    job = running_job(launcher, run)
    killed, interrupted, last = commands = [
        launcher.spawn("rankctl", "exec", job, "--", "sh", "-c", "echo $$; exec sleep 600")
        for _ in range(3)]
    for command in commands:
        command.wait_for_stdout("\n")
    killed.signal(signal.SIGKILL)
    killed.finish()
    wait_until(lambda: not is_alive(int(killed.stdout)), "the command's end")
    interrupted.signal(signal.SIGINT)
    interrupted.finish().expect(130)
    gate.open()
    run.finish().expect()
    assert "with the job" in last.finish().expect(125).stderr and not is_alive(int(last.stdout))


def test_a_restart_of_the_controller_cuts_a_command_off_loudly(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1)
    job = cluster.detach("-n", 1, gate)
    gate.wait_for(1)
    command = cluster.spawn("rankctl", "exec", job, "--", "sh", "-c", "echo $$; exec sleep 600")
    command.wait_for_stdout("\n")
    cluster.kill("controller")
    command.finish().expect(125)
    wait_until(lambda: not is_alive(int(command.stdout)), "the command's end")
    cluster.up()
    cluster.ctl("exec", job, "--", "true").expect()
    gate.open()
    cluster.ctl("wait", job).expect()


@pytest.mark.parametrize("options", [[], ["--get-stack-traces"]], ids=["plain", "watched"])
def test_gdb_attaches_on_a_terminal(cluster: Cluster, options: list[str]) -> None:
    run = cluster.start(*options, "-ppn", 1, mpi_program("deadlock"))
    job = running_job(cluster, run)
    await_stacks(cluster, job, {"0": "MPI_Barrier", "1": "MPI_Recv"})
    terminal = Terminal(cluster, f"rankctl exec {job} --rank 1 --pty -- gdb -nx -q "
                        "-iex 'set pagination off' -iex 'set style enabled off' -p %{pid}")
    terminal.wait_for("(gdb) ")
    terminal.type("backtrace\r")
    terminal.wait_for("receive_halo")
    terminal.type("continue\r")
    terminal.wait_for("Continuing")
    terminal.type("\x03")
    terminal.wait_for("received signal SIGINT")
    terminal.type("detach\rquit 3\r")
    terminal.finish().expect(3)
    await_stacks(cluster, job, {"0": "MPI_Barrier", "1": "MPI_Recv"})
    end(run)


def test_rank_0_gets_a_real_terminal(launcher: Launcher, gate: Gate) -> None:
    # Not in bash, which can misparse a trap that comes during a command substitution.
    Path("keys.py").write_text("""import os, signal
def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())
def size(*_):
    say("size", *reversed(os.get_terminal_size(os.open("/dev/tty", os.O_RDONLY))))
signal.signal(signal.SIGWINCH, size)
signal.signal(signal.SIGINT, lambda *_: say("interrupted"))
size()
while (key := os.read(0, 1).decode()) != "q":
    say("key", key)
raise SystemExit(4)""")
    Path("rank").write_text(f"""[ $RANKD_RANK = 0 ] || {{ {gate}; echo other; exit; }}
stty -icanon -echo; exec /usr/bin/python3 keys.py""")
    terminal = Terminal(launcher, "stty rows 31 cols 91; tty; before=$(stty -g); "
                        "rankrun --pty -n 2 bash rank; code=$?; "
                        '[ "$before" = "$(stty -g)" ] && exit $code')
    terminal.wait_for("size 31 91\r\n")
    assert "\r\r" not in terminal.screen
    terminal.type("x")
    terminal.wait_for("key x")
    subprocess.run(["stty", "-F", terminal.screen.split()[0], "cols", "120"], check=True)

    # A signal that comes just before a read is handled only after that.
    def shows_after_a_key(text: str) -> bool:
        terminal.type("y")
        return text in terminal.screen

    wait_until(lambda: shows_after_a_key("size 31 120"), lambda: terminal.screen)
    terminal.type("\x03")
    wait_until(lambda: shows_after_a_key("interrupted"), lambda: terminal.screen)
    gate.open()
    terminal.wait_for("other\r\n")
    terminal.type("q")
    terminal.finish().expect(4)


def test_a_terminal_can_be_fed_from_a_pipe(standalone: Launcher) -> None:
    job = standalone.run("--pty", "-n", 1, "sh", "-c", "test -t 0 -a -t 2 && wc -c", input=b"a\nbc")
    assert job.expect().stdout.endswith("4\r\n")
    assert "--pty" in standalone.run("--pty", "--stdin", "all", "true").expect(125).stderr
