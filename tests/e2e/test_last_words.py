"""A failed job's summary ends with what the failed rank has said; and --output-from."""

import json
from pathlib import Path

import pytest

from harness import SOURCE, Cluster, Gate, Launcher

CROWD = ("-n", 6, "--oversubscribe")
FAIL = r"""case $RANKD_RANK in
    0) printf 'step 1\r\033[31mstep 2\nout of memory\n' >&2; exit 3;;
    5) echo 'no such file' >&2; exit 1;;
    *) echo "late by ${RANKD_RANK}7 ms at 0x7f${RANKD_RANK}e 10.0.0.$RANKD_RANK:80" >&2; exit 1
    esac"""


def test_words_in_files_come_last_and_are_grouped(launcher: Launcher) -> None:
    job = launcher.run(*CROWD, "--output-dir", "logs", "sh", "-c", FAIL).expect(3)
    assert job.stderr.splitlines()[-4:] == [
        "rankrun: ranks 1-4: late by N ms at N N; rank 5: no such file",
        "rankrun: rank 0's last words:", r"  \x1b[31mstep 2", "  out of memory"]
    quiet = launcher.run(*CROWD, "--output-dir", "logs", "--exit-report", "none", "sh", "-c", FAIL)
    assert quiet.expect(3).stderr == ""


def test_words_that_were_just_shown_are_not_repeated(standalone: Launcher, gate: Gate) -> None:
    alone = standalone.run("-n", 1, "sh", "-c", "echo sorry >&2; echo result; exit 3").expect(3)
    assert alone.stderr.count("sorry") == 1
    job = standalone.start("-n", 2, "--oversubscribe", "sh", "-c", f"""
        [ $RANKD_RANK = 0 ] && {{ echo sorry >&2; exit 3; }}; {gate}; echo chatter >&2""")
    job.wait_for_stderr("sorry")
    gate.open()
    assert job.finish().expect(3).stderr.endswith("rank 0's last words:\n  sorry\n")


@pytest.mark.parametrize("form", ["json", "xml"])
def test_the_owners_report_has_a_capped_tail_and_the_cluster_none(cluster: Cluster,
                                                                  form: str) -> None:
    job = cluster.run("--report", f"report.{form}", "-n", 1, "--output-dir", "logs", "sh", "-c",
                      r"seq 100000 >&2; printf 'sec%s\377\n' ret >&2; kill -9 $$", report=False)
    assert job.expect(137).stderr.endswith("  100000\n  secret\\xff\n")
    cluster.spawn(SOURCE / "tests/check_report.py", f"report.{form}").finish().expect()
    if form == "json":
        report = json.loads(Path("report.json").read_text())
        tail = report["cause"]["stderr_tail"]
        assert 2000 < len(tail) < 4200 and tail.endswith("\n100000\nsecret\\xff\n")
        shown = cluster.spawn("rankctl", "show", "--json", report["job"]).finish()
        assert "signaled" in shown.stdout and "secret" not in shown.stdout


def test_the_exception_in_torchs_file_goes_before_later_noise(standalone: Launcher) -> None:
    error = {"message": {"message": "x", "extraInfo": {"py_callstack": "Traceback\nValueError: x"}}}
    job = standalone.run("--env-preset", "torch", "-n", 1, "sh", "-c",
                         'printf %s "$0" >$TORCHELASTIC_ERROR_FILE; echo closing >&2; exit 1',
                         json.dumps(error)).expect(1)
    assert job.stderr.endswith("rank 0's exception:\n  Traceback\n  ValueError: x\n")
    assert job.report["cause"]["exception"] == "Traceback\nValueError: x"


def test_a_task_whose_output_is_in_files_is_quoted(standalone: Launcher) -> None:
    job = standalone.run("--array", "1-2", "--output-dir", "logs", "sh", "-c",
                         "echo bad %{item} >&2; [ %{item} = 1 ]").expect(1)
    assert "task 1: rank 0's last words:\n  bad 2\n" in job.stderr and "bad 1" not in job.stderr


def test_only_the_chosen_ranks_are_shown_and_all_files_are_whole(cluster: Cluster) -> None:
    work = ("sh", "-c", "echo out $RANKD_RANK; echo err $RANKD_RANK >&2; [ $RANKD_RANK != 4 ]")
    for options in (), ("--output-dir", "logs"):
        job = cluster.run(*CROWD, "--output-from", "0,5", *options, *work).expect(1)
        assert job.lines == ["out 0", "out 5"] and "err 1" not in job.stderr
        assert "err 5" in job.stderr and job.stderr.endswith("  err 4\n")
    assert [Path(f"logs/rank.{rank}.out").read_text() for rank in range(6)] == [
        f"out {rank}\n" for rank in range(6)]
    refused = cluster.run("-n", 1, "--output-from", 1, "true").expect(125)
    assert "the ranks to show" in refused.stderr
