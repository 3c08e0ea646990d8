"""A sweep from outside: its page, and its tasks in `rankctl jobs`, `top` and `stacks`."""

import json
import re
import signal
from html.parser import HTMLParser
from pathlib import Path

from harness import Cluster, Gate, Launcher, Site, Terminal, mpi_program, script, wait_until
from harness.api import Api, controller_address, open_channel
from harness.bare_hosts import BareHosts
from harness.launcher import Json, Word
from harness.stacks import calls, compile_program, ctl, end
from harness.users import User

HOSTILE = "<script>alert('&')</script>"
SPAWNER = """#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char** argv) {
  MPI_Comm other;
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&other);
  if (other == MPI_COMM_NULL)
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                   MPI_ERRCODES_IGNORE);
  puts("ready");
  fflush(stdout);
  pause();
}
"""
SPINNER = """#include <mpi.h>
#include <stdio.h>
__attribute__((noinline)) void spin(void) { for (;;) {} }
int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  puts("ready");
  fflush(stdout);
  spin();
}
"""


class Page(HTMLParser):
    """A page's elements in order, each with its attributes and its own text."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.elements: list[Json] = []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.elements.append({**dict(attrs), "tag": tag, "text": ""})

    def handle_data(self, data: str) -> None:
        if self.elements:
            self.elements[-1]["text"] += data

    def texts(self, tag: str) -> list[str]:
        return [element["text"].strip() for element in self.elements if element["tag"] == tag]

    def fields(self, label: str) -> list[str]:
        return [value for name, value in zip(self.texts("dt"), self.texts("dd")) if name == label]

    def bars(self, style: str = "") -> list[Json]:
        """The timelines' bars, each with its `title`."""
        return [{**bar, "title": title["text"].strip()}
                for bar, title in zip(self.elements, self.elements[1:])
                if bar["tag"] == "rect" and title["tag"] == "title" and style in bar["class"]]


def as_json(launcher: Launcher, *args: Word) -> Json:
    answer: Json = json.loads(ctl(launcher, *args, "--json").expect().out)
    return answer


def active_jobs(launcher: Launcher, count: int) -> list[Json]:
    def find() -> list[Json]:
        return list(as_json(launcher, "jobs", "--active")["jobs"])

    wait_until(lambda: len(find()) == count, lambda: f"{count} jobs in {find()}")
    return find()


def test_the_page_has_the_command_the_timeline_the_failures_and_the_logs(
        launcher: Launcher, folder: Path) -> None:
    script(Path("solver"), """case $1:$RANKD_ATTEMPT in
        flaky:0) echo "no licence" >&2; exit 1;;
        \\<*) echo "cannot read $1" >&2; exit 3;;
    esac""")
    command = ("--each", "-", "--retries", 1, "--journal", "done", "--output-dir", "logs",
               "--report", "page.html", "./solver", "%{item}")
    launcher.run(*command, input=b"old\n", report=False).expect()
    launcher.run(*command, input=f"old\nfine\nflaky\n{HOSTILE}\n".encode(), report=False).expect(3)
    page = Page("page.html")
    assert page.texts("script") == []
    assert page.fields("Command")[0] == "./solver %{item}"
    assert page.fields("Tasks") == ["3 of 4 tasks succeeded, 1 failed; "
                                    "1 succeeded in an earlier run"]
    assert sorted((bar["class"], bar["title"].split(")", 1)[0][:6]) for bar in page.bars()) == [
        ("earlier", "task 0"), ("failed", "task 3"), ("fine", "task 1"), ("fine", "task 2"),
        ("retried", "task 2"), ("retried", "task 3")]
    assert page.texts("summary")[0].startswith(f"task 3 ({HOSTILE}), attempt 2: exit code 3")
    assert page.texts("pre")[0].endswith(f"last words:\n  cannot read {HOSTILE}")
    assert any(words.endswith("no licence") for words in page.texts("pre"))
    assert page.fields("Errors")[0] == str(folder / "logs/3/rank.0.err")
    assert HOSTILE in Path(page.fields("Errors")[0]).read_text()
    assert "logs/0" in page.texts("td")


def test_a_task_that_runs_out_of_time_has_last_words(launcher: Launcher) -> None:
    launcher.run("--array", "1", "--timeout", 2, "--report", "page.html", "sh", "-c",
                 "echo step 7 >&2; exec sleep 600", report=False).expect(124)
    page = Page("page.html")
    assert "time limit" in page.fields("Cause")[0]
    assert page.texts("pre") == ["task 0: rank 0's last words:\n  step 7"]


def test_a_bar_covers_the_cores_of_its_task(cluster: Cluster, gate: Gate) -> None:
    run = cluster.start("--array", "1-5", "-n", 4, "--report", "page.html", gate, report=False)
    gate.wait_for(16)
    run.signal(signal.SIGTERM)
    run.finish().expect(143)
    page = Page("page.html")
    assert [text for text in page.texts("text") if ":" in text] == ["n1: 0", "n2: 0"]
    lanes = sorted((float(bar["y"]), float(bar["height"])) for bar in page.bars("stopped"))
    assert lanes == [(88.0 * at, 87.0) for at in range(4)]
    assert page.texts("td").count("not-run") == 1 and "stopped by SIGTERM" in page.texts("pre")


def check_views(launcher: Launcher, gate: Gate, *placement: Word) -> None:
    """Three tasks run, of which the last is in another place. The first has ended."""
    body = f"case $RANKD_ITEM in early) exit;; odd*) exec {gate};; esac; exec sleep 600"
    run = launcher.start(*placement, "--each", "-", "--name", "study", "--if-busy", "share",
                         "--max-parallel", 3, "sh", "-c", body, input=b"early\na\nb\nodd \x1bone\n")
    gate.wait_for(1)
    jobs = active_jobs(launcher, 3)
    assert [(job["task"], job["item"]) for job in jobs] == [(1, "a"), (2, "b"), (3, "odd \x1bone")]
    [sweep] = {job["sweep"] for job in jobs}
    assert f"sh [study] (task 3 of sweep {sweep}: odd \\x1bone)" in ctl(launcher, "jobs").stdout

    def places(*args: Word) -> dict[str, str]:
        return {stack["tasks"]: calls(stack)[-1]
                for stack in as_json(launcher, "stacks", *args)["stacks"]}

    wanted = {"1-2": "clock_nanosleep", "3": "flock"}
    wait_until(lambda: places() == wanted, lambda: f"{wanted} in {places()}")
    assert places("study") == places("--sweep", sweep) == wanted
    if not isinstance(launcher, Cluster):
        assert sweep == str(run.pid) and places(run.pid) == wanted
    assert places("--task", "2,7") == {"2": "clock_nanosleep"}
    assert as_json(launcher, "stacks", jobs[0]["job"])["job"] == jobs[0]["job"]
    tree = ctl(launcher, "stacks").expect().stdout
    assert re.search(r"clock_nanosleep.* tasks 1-2\n", tree)
    assert re.search(r"flock.* task 3 \(odd \\x1bone\) on \S+  <- differs\n", tree)

    assert [(rank["task"], rank["job"], rank["item"], rank["rank"], rank["state"])
            for rank in as_json(launcher, "top")["ranks"]] == [
                (job["task"], job["job"], job["item"], 0, "sleeping") for job in jobs]
    rows = [line.split() for line in ctl(launcher, "top").expect().stdout.splitlines()]
    assert [(row[0], row[-1]) for row in rows[:3]] == [("TASK", "ITEM"), ("1", "a"), ("2", "b")]
    end(run)


def test_rankctl_covers_a_sweeps_running_tasks(launcher: Launcher, gate: Gate) -> None:
    check_views(launcher, gate)


def test_rankctl_covers_a_sweep_on_daemons_of_its_own(site: Site, gate: Gate) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        check_views(hosts, gate, "--rsh", "rsh", "--host", "n1,n2", "--bind-to", "none")


def test_two_sweeps_are_told_apart(cluster: Cluster, gate: Gate) -> None:
    first = cluster.start("--array", "1-2", "-n", 2, gate)
    gate.wait_for(4)
    second = cluster.start("--array", "7", "--preload-files", gate, gate)
    gate.wait_for(5)
    one, _, other = [job["sweep"] for job in active_jobs(cluster, 4) if "sweep" in job]
    assert (f"you have 2 active jobs or sweeps; give the number of one: --sweep {one}, "
            f"--sweep {other}\n") in cluster.ctl("top").expect(125).stderr
    assert [job["item"] for job in cluster.jobs("--sweep", other)] == ["7"]
    ranks = as_json(cluster, "top", "--sweep", one, "--rank", "1-5")["ranks"]
    assert [(rank["task"], rank["rank"]) for rank in ranks] == [(0, 1), (1, 1)]
    assert "rank 1 of tasks 0-1" in cluster.ctl("stacks", "--sweep", one, "--rank", 1).stdout
    assert "--task" in cluster.ctl("top", "--sweep", one, "--task", "x").expect(125).stderr
    gate.open()
    first.finish().expect()
    second.finish().expect()
    assert "has no active task" in cluster.ctl("top", "--sweep", one).expect(125).stderr
    assert [job["item"] for job in cluster.jobs("--sweep", one)] == ["1", "2"]


def test_only_a_tasks_own_ranks_wait_for_each_other_in_finalize(cluster: Cluster) -> None:
    run = cluster.start("--each", "-", "-n", 2, mpi_program(), "init", "%{item}", "finalize",
                        input=b"pause\n1@pause\n")
    hint = "task 1: rank 0 waits in MPI_Finalize, and rank 1 does not"
    wait_until(lambda: hint in cluster.ctl("stacks").stdout, hint)
    assert cluster.ctl("stacks").stdout.count("waits in MPI_Finalize") == 1
    end(run)


def test_a_spawned_job_belongs_to_its_task(cluster: Cluster) -> None:
    program = compile_program("spawner.c", SPAWNER, compiler="mpicc.openmpi")
    run = cluster.start("--array", "5", program)
    run.wait_for_stdout("ready", 2)
    own, spawned = active_jobs(cluster, 2)
    assert own["sweep"] == spawned["sweep"] == own["job"]
    assert [(rank["task"], rank["job"]) for rank in as_json(cluster, "top")["ranks"]] == [
        (0, own["job"]), (0, spawned["job"])]
    assert f"job {spawned['job']} in task 0" in cluster.ctl("stacks").expect().stdout
    end(run)


def test_the_views_reach_the_ranks_of_a_tasks_own_launcher(launcher: Launcher) -> None:
    program = compile_program("spinner.c", SPINNER, compiler="mpicc.openmpi")
    run = launcher.start("--array", "1-2", "--if-busy", "share", "--max-parallel", 2, "sh", "-c",
                         f"rankrun -n 1 {program}; true")
    run.wait_for_stdout("ready", 2)
    [sweep] = {job["sweep"] for job in active_jobs(launcher, 4) if "sweep" in job}
    chosen = () if isinstance(launcher, Cluster) else ("--sweep", sweep)

    def tree() -> str:
        return ctl(launcher, "stacks", *chosen).expect().stdout

    label = "a job in tasks 0-1" if isinstance(launcher, Cluster) else "tasks 0-1"
    wait_until(lambda: re.search(rf"spin\b.* {label}\b", tree()), tree)
    ranks = as_json(launcher, "top", *chosen, "--task", 1)["ranks"]
    assert {rank["task"] for rank in ranks} == {1}
    assert "running" in [rank["state"] for rank in ranks]
    end(run)


def test_more_tasks_than_the_controller_samples_at_once(standalone: Launcher, gate: Gate) -> None:
    run = standalone.start("--array", "1-70", "--if-busy", "share", "--max-parallel", 70, gate)
    gate.wait_for(70)
    assert [rank["task"] for rank in as_json(standalone, "top")["ranks"]] == list(range(70))
    gate.open()
    run.finish().expect()


def test_tasks_that_end_meanwhile_are_no_error(launcher: Launcher) -> None:
    run = launcher.start("--array", "1-100000", "sh", "-c", "echo ran")
    run.wait_for_stdout("ran")
    for command in "top", "stacks", "top", "stacks":
        assert "it has ended" not in ctl(launcher, command).expect().stdout
    end(run)


def test_top_on_a_terminal_ends_with_the_sweep(launcher: Launcher, gate: Gate) -> None:
    run = launcher.start("--array", "1-2", "--max-parallel", 1, gate)
    gate.wait_for(1)
    terminal = Terminal(launcher, "rankctl top")
    terminal.wait_for("ITEM")
    assert re.search(r"Sweep \d+; Ctrl-C", terminal.screen)
    gate.open()
    run.finish().expect()
    terminal.finish().expect()


def test_an_item_is_hidden_from_other_users(site: Site, programs: Path, folder: Path,
                                            gate: Gate) -> None:
    folder.chmod(0o1777)
    hosts = site.hosts(1)
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    run = alice.start("rankrun", "--each", "-", gate, input=b"secret\n")
    gate.wait_for(1)
    [job] = hosts.jobs("--active")
    assert job["item"] == "secret"
    for on in "", "n1":
        assert "secret" in alice.run("rankctl", "jobs", on=on).expect().stdout
    assert f"(task 0 of sweep {job['sweep']})" in bob.run("rankctl", "jobs").expect().stdout
    denied = bob.run("rankctl", "stacks", "--sweep", job["sweep"]).expect(125)
    assert "belongs to alice" in denied.stderr
    gate.open()
    run.finish().expect()
    assert "secret" in alice.run("rankctl", "jobs", "--json").expect().stdout
    assert "secret" not in bob.run("rankctl", "jobs", "--json").expect().stdout


def test_the_api_lists_a_sweeps_tasks_and_keeps_items_from_a_dashboard(site: Site) -> None:
    cluster = site.cluster(1)
    for items in b"other\n", b"secret\nsecret too\n":
        cluster.run("--each", "-", "true", input=items).expect()
    api = Api(cluster)
    assert [(job.job, job.task.index, job.task.item) for job in api.ListJobs(sweep=2).jobs] == [
        (3, 1, b"secret too"), (2, 0, b"secret")]
    cluster.ctl("certs", "--dir", cluster.dir / "certs", "--read-only", "wall").expect()
    keys = cluster.dir / "certs/read-only/wall"
    api.channel = open_channel(controller_address(cluster), keys / "authority.pem",
                               keys / "read-only.pem")
    event = next(event for event in api.WatchCluster(offset=1) if event.job.job == 3)
    for job in event.job, api.GetJob(job=3).summary, api.ListJobs().jobs[0]:
        assert (job.task.sweep, job.task.index, job.task.item) == (2, 1, b"")
