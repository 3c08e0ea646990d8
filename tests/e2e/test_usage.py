"""What ranks use: `rankctl top`, --usage and the page."""

import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import Cluster, Gate, Launcher, Site, Terminal, mpi_program, wait_until
from harness.stacks import compile_program, ctl, end, running_job

SPIN = "import time\nwhile time.process_time() < 0.4: pass"
THREADS = """#include <pthread.h>
#include <unistd.h>
static void* spin(void* unused) { for (;;) {} }
int main() { pthread_t thread; for (int i = 0; i < 8; ++i) pthread_create(&thread, 0, spin, 0);
  sleep(1); }
"""


def test_top_counts_a_ranks_children(launcher: Launcher, gate: Gate) -> None:
    child = "data = b'x' * (100 << 20); print('full', flush=True)\nwhile True: pass"
    run = launcher.start("-n", 1, gate, ":", "-n", 1, "sh", "-c", '"$0" -c "$1"; true',
                         sys.executable, child)
    run.wait_for_stdout("full")
    gate.wait_for(1)
    job = running_job(launcher, run)
    quiet, busy = json.loads(ctl(launcher, "top", job, "--json").expect().out)["ranks"]
    assert (quiet["rank"], quiet["state"], quiet["threads"]) == (0, "sleeping", 1)
    assert (busy["rank"], busy["state"], busy["threads"]) == (1, "running", 2)
    assert quiet["cpu_share"] < 0.1 < busy["cpu_share"] and busy["cpu_seconds"] > 0
    assert 0.5 < busy["cpu_share"] + busy["wait_share"] < 1.5
    assert quiet["resident_bytes"] < 100 << 20 < busy["resident_bytes"]
    table = [line.split() for line in ctl(launcher, "top", job).expect().stdout.splitlines()]
    assert [row[:3] for row in table[1:]] == [
        [str(rank["rank"]), rank["host"], rank["cpus"]] for rank in (quiet, busy)]
    ended = end(run)
    assert ended.column("host") == [quiet["host"], busy["host"]]
    assert ended.column("cpus") == [quiet["cpus"], busy["cpus"]]


def test_a_wide_job_refreshes_as_nodes_and_outliers(cluster: Cluster, gate: Gate) -> None:
    run = cluster.start("--oversubscribe", "-n", 40, "-ppn", 20, "sh", "-c",
                        f'[ $RANKD_RANK = 33 ] || exec {gate}; while :; do :; done')
    gate.wait_for(39)
    terminal = Terminal(cluster, f"rankctl top {running_job(cluster, run)}")
    terminal.wait_for("CPU/RANK", 2)
    wait_until(lambda: re.search(r"most-cpu +33 +n2 ", terminal.screen), lambda: terminal.screen)
    assert re.search(r"n1 +0-19 ", terminal.screen)
    end(run)
    terminal.finish().expect()


def test_a_tasks_usage_has_the_jobs_inside_it_and_is_charged_once(site: Site) -> None:
    cluster = site.cluster(1)
    inner = "rankrun", "-n", 2, sys.executable, "-c", "held = b'x' * (100 << 20)\n" + SPIN
    [task] = cluster.run("--array", 1, *inner).expect().report["tasks"]
    assert task["cpu_seconds"] >= 0.8 and task["peak_memory_bytes"] > 100 << 20
    [usage] = json.loads(cluster.ctl("usage", "--json", "--by", "all").expect().out)["usage"]
    assert usage["cpu_seconds"] == pytest.approx(task["cpu_seconds"], abs=0.01)


def test_reports_have_cpu_time_with_the_children(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, "true", ":", "-n", 1, "sh", "-c", '"$0" -c "$1"; true',
                       sys.executable, SPIN).expect()
    idle, busy = job.column("cpu_seconds")
    assert idle < 0.2 and 0.4 <= busy < 1


def test_top_and_stacks_need_no_number_for_the_only_job(launcher: Launcher, gate: Gate) -> None:
    assert "you have no active job" in ctl(launcher, "top").expect(125).stderr
    first = launcher.start("-n", 1, gate)
    gate.wait_for(1)
    running_job(launcher, first)
    [rank] = json.loads(ctl(launcher, "top", "--json").expect().out)["ranks"]
    assert (rank["rank"], rank["state"]) == (0, "sleeping")
    assert "rank 0" in ctl(launcher, "stacks").expect().stdout
    second = launcher.start("-n", 1, "--if-busy", "share", gate)
    gate.wait_for(2)
    assert "you have 2 active jobs" in ctl(launcher, "stacks").expect(125).stderr
    gate.open()
    first.finish().expect()
    second.finish().expect()


def test_usage_names_what_is_wasted(standalone: Launcher) -> None:
    program = compile_program("threads.c", THREADS, "-pthread")
    text = standalone.run("--usage", "-n", 1, "sleep", 1, ":", "-n", 1, program).expect().stderr
    assert re.search(r"rankrun: CPU time: .* \(rank 1\), median .*\nrankrun: peak memory: ", text)
    assert "rankrun: rank 1 has 8 threads on 1 core\n" in text
    assert re.search(r"rankrun: rank 0 was idle for 9\d% of the run\n", text)
    assert "threads" not in standalone.run("--usage", "-n", 2, mpi_program(), "init", "run=sleep 1",
                                           "finalize").expect().stderr


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data: str) -> None:
        self.text += data


def test_the_page_has_everything_and_keeps_text_as_text(cluster: Cluster) -> None:
    odd = '<script src="//example.org/x">&amp;'
    cluster.run("--report", "job.html", "--get-stack-traces", "-ppn", 2, mpi_program("deadlock"),
                odd, report=False).expect(139)
    source = Path("job.html").read_text()
    assert cluster.ctl("show", cluster.last_job(), "--html").expect().stdout == source
    page = Page(source)
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    assert page.tags.count("svg") == 3 and source.count('class="package"') == 2
    for text in (odd, "n[1-2]: 2 ranks each", "the cause: rank 1 signaled SIGSEGV",
                 "clear_halo (deadlock.c:13)", "CPU time: "):
        assert text in page.text
    cluster.run("--report", "refused.html", "-n", 99, "true", report=False).expect(125)
    assert "99" in Page(Path("refused.html").read_text()).text
