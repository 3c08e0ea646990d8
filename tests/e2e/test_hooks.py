"""The prolog, the epilog and the health check."""

import os
import signal
from pathlib import Path

import pytest

from harness import Finished, Gate, PersonalCluster, Site, is_alive, need_root, script, wait_until
from harness.cluster import CONTROLLER


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(1, topology="core:2 pu:1")


def hook(name: str, text: str = "") -> Path:
    """It notes its start in the file "runs"."""
    return script(Path(name).absolute(), f"cd {Path.cwd()}\necho $RANKD_HOOK $RANKD_JOB >>runs\n"
                                         f"export RANKD_RANK=0\n{text}")


def runs() -> list[str]:
    return Path("runs").read_text().splitlines() if Path("runs").exists() else []


def drain_reason(cluster: PersonalCluster) -> str:
    wait_until(lambda: cluster.nodes()["n1"]["drained"], "n1 to be drained")
    return str(cluster.nodes()["n1"]["drain_reason"])


def test_hooks_surround_the_job_and_get_nothing_of_its_user(cluster: PersonalCluster) -> None:
    dump = r"tr '\0' '\n' </proc/$$/environ >$RANKD_HOOK.env"
    cluster.restart("n1", prolog=hook("prolog", dump), epilog=hook("epilog", dump))
    cluster.run("-n", 2, "sh", "-c", "echo rank >>runs", env={"LD_AUDIT_SECRET": "x"}).expect()
    assert runs() == ["prolog 1", "rank", "rank", "epilog 1"]
    for name in "prolog", "epilog":
        seen = dict(line.split("=", 1) for line in Path(f"{name}.env").read_text().splitlines())
        assert seen.pop("PATH").startswith("/usr/local/sbin:") and seen.pop("PWD") == "/"
        assert seen == {"RANKD_HOOK": name, "RANKD_HOST": "n1", "RANKD_JOB": "1",
                        "RANKD_USER": cluster.jobs()[0]["user"], "RANKD_UID": str(os.geteuid()),
                        "RANKD_GID": str(os.getegid()), "RANKD_CPUS": "0-1", "RANKD_GPUS": ""}


def test_an_mpi_job_waits_for_its_slowest_prolog(site: Site, gate: Gate, steps: Path) -> None:
    cluster = site.cluster(2, topology="core:1 pu:1")
    cluster.restart("n2", prolog=hook("prolog", str(gate)))
    job = cluster.start("-n", 2, "--stdin", "all", "sh", "-c",
                        f"cat; {steps} init world finalize", input=b"in\n")
    gate.wait_for(1)
    job.wait_for_stdout("in")
    gate.open()
    lines = job.finish().expect().lines
    assert lines.count("in") == 2 and sum("size=2" in line for line in lines) == 2


@pytest.mark.parametrize(("text", "reason"), [
    (r"echo early; yes | head -n 99999; printf 'a\nb\n\nno \033[1m\377\n' >&2; exit 3",
     "exited with code 3: a; b; no \x1b[1m\ufffd"),
    ("echo waiting; sleep 600 & sleep 600", "did not end within 1 s: waiting"),
    ("kill -SEGV $$", "was killed by SIGSEGV")], ids=["fails", "hangs", "crashes"])
def test_a_failed_prolog_fails_the_job_and_drains_the_node(cluster: PersonalCluster, text: str,
                                                           reason: str) -> None:
    cluster.restart("n1", prolog=hook("prolog", text), epilog=hook("epilog"),
                    prolog_timeout_seconds=1)
    failed = cluster.run("-n", 2, "touch", "ran").expect(125)
    assert "n1: the prolog of job 1 " + reason[:12] in failed.stderr and "\x1b" not in failed.stderr
    assert drain_reason(cluster) == f"the prolog of job 1 {reason}"
    assert runs() == ["prolog 1", "epilog 1"] and not Path("ran").exists()
    assert "n1 drained itself: the prolog of job 1" in cluster.log()


def test_a_missing_hook_is_found_by_the_check_and_drains(cluster: PersonalCluster) -> None:
    cluster.restart("n1", epilog="/no/such/epilog")
    check = cluster.spawn("rankd", "--check-config", "--config", cluster.file("n1", "toml"))
    assert "cannot run /no/such/epilog" in check.finish().expect(78).stderr
    cluster.run("-n", 1, "true").expect()
    assert "the epilog of job 1 exited with code 127" in drain_reason(cluster)


def test_a_hook_that_others_can_change_is_refused(cluster: PersonalCluster, folder: Path) -> None:
    need_root("to give files away")
    for name, mode in ("safe", 0o755), ("open", 0o775), ("sticky", 0o1777):
        Path(name).mkdir()
        Path(name).chmod(mode)
        hook(f"{name}/hook")
    hook("writable").chmod(0o757)
    os.chown(hook("theirs"), 61001, 0)
    for link, target in [("fine", "safe/../sticky/hook"), ("into", "open/hook"),
                         ("open/back", "../safe"), ("through", f"{folder}/open/back/hook"),
                         ("sticky/link", "../safe/hook"), ("loop", "loop")]:
        Path(link).symlink_to(target)
    os.lchown("sticky/link", 61001, 0)

    def check(name: str, *options: str) -> Finished:
        cluster.configure("n1", epilog=folder / name)
        return cluster.spawn("rankd", *options, "--config", cluster.file("n1", "toml")).finish()

    for name, why in {"writable": f"other users can write to {folder}/writable;",
                      "theirs": f"{folder}/theirs belongs to uid 61001",
                      "open/hook": f"other users can write to {folder}/open;",
                      "into": f"other users can write to {folder}/open;",
                      "through": f"other users can write to {folder}/open;",
                      "sticky/link": f"{folder}/sticky/link belongs to uid 61001",
                      "sticky/none": f"{folder}/sticky/none is missing, and other users"}.items():
        for refused in check(name), check(name, "--check-config"):
            assert f"refusing the hook {folder}/{name}: {why}" in refused.expect(78).stderr
    assert "levels of symbolic links" in check("loop", "--check-config").expect(78).stderr
    check("fine", "--check-config").expect()

    cluster.restart("n1")
    cluster.run("-n", 1, "true").expect()
    Path("sticky/hook").chmod(0o775)
    cluster.run("-n", 1, "true").expect()
    assert drain_reason(cluster).startswith(
        f"the epilog of job 2 was not run: other users can write to {folder}/sticky/hook;")
    assert runs() == ["epilog 1"]


def test_cores_are_free_only_after_the_epilog(cluster: PersonalCluster, gate: Gate) -> None:
    cluster.restart("n1", epilog=hook("epilog", f"[ $RANKD_JOB != 1 ] || {gate}"))
    first = cluster.detach("-n", 1, "true")
    gate.wait_for(1)
    # The daemon is not held up.
    assert cluster.run("-n", 1, "printenv", "RANKD_CPUS").expect().stdout == "1\n"
    wide = cluster.start("-n", 2, "true")
    wide.wait_for_stderr(f"job {first}")
    gate.open()
    wide.finish().expect()


def test_a_job_that_is_cancelled_in_its_prolog_never_starts(cluster: PersonalCluster,
                                                            gate: Gate) -> None:
    cluster.restart("n1", prolog=hook("prolog", str(gate)), epilog=hook("epilog"))
    job = cluster.start("-n", 1, "touch", "ran")
    gate.wait_for(1)
    job.signal(signal.SIGTERM)
    assert job.finish().expect(143).column("outcome") == ["stopped"]
    assert runs() == ["prolog 1", "epilog 1"] and not Path("ran").exists()
    assert not cluster.nodes()["n1"]["drained"]


def test_the_epilog_runs_for_a_job_that_ended_while_rankd_was_away(cluster: PersonalCluster,
                                                                   gate: Gate) -> None:
    cluster.restart("n1", prolog=hook("prolog"), epilog=hook("epilog"))
    job = cluster.detach("-n", 1, gate)
    rank = gate.wait_for(1)[0]
    cluster.kill("n1")
    gate.open()
    wait_until(lambda: not is_alive(rank), "the rank to end")
    cluster.up()
    cluster.ctl("wait", job).expect()
    assert runs() == ["prolog 1", "epilog 1"]


@pytest.mark.parametrize(("name", "expected"), [
    ("prolog", ["prolog 1", "epilog 1", "prolog 1", "rank", "epilog 1"]),
    ("epilog", ["prolog 1", "rank", "epilog 1", "epilog 1"])])
def test_a_hook_that_a_restart_interrupts_runs_again(cluster: PersonalCluster, gate: Gate,
                                                     name: str, expected: list[str]) -> None:
    hooks = {"prolog": hook("prolog"), "epilog": hook("epilog")}
    hook(name, f"if mkdir once; then {gate}; fi")
    cluster.restart("n1", "", **hooks)
    job = cluster.detach("-n", 1, "sh", "-c", "echo rank >>runs")
    interrupted = gate.wait_for(1)[0]
    cluster.restart("n1")
    cluster.ctl("wait", job).expect()
    assert runs() == expected and not is_alive(interrupted)


def test_a_fault_reaches_a_controller_that_was_away(cluster: PersonalCluster, gate: Gate) -> None:
    cluster.restart("n1", epilog=hook("epilog", f"{gate}; echo scratch is full; exit 1"))
    cluster.detach("-n", 1, "true")
    gate.wait_for(1)
    cluster.kill(CONTROLLER)
    gate.open()
    cluster.wait_for_log("scratch is full", "n1")
    cluster.restart("n1")
    assert drain_reason(cluster).endswith("scratch is full")
    wait_until(lambda: not (cluster.state_dir("n1") / "fault").exists(), "the node to hear of it")
    cluster.ctl("resume", "n1").expect()
    cluster.restart("n1")
    assert not cluster.nodes()["n1"]["drained"]


def test_a_failed_health_check_drains_until_someone_resumes(cluster: PersonalCluster) -> None:
    cluster.restart("n1", health_check=hook("check", "! cat trouble 2>/dev/null"),
                    health_check_interval_seconds=0.1)
    wait_until(lambda: len(runs()) > 1, "two checks")
    assert set(runs()) == {"health_check"} and not cluster.nodes()["n1"]["drained"]
    Path("trouble").write_text("GPU 3 has fallen off the bus\n")
    assert drain_reason(cluster) == (
        "the health check exited with code 1: GPU 3 has fallen off the bus")
    Path("trouble").unlink()
    checks = len(runs())
    wait_until(lambda: len(runs()) > checks + 1, "two more checks")
    assert cluster.nodes()["n1"]["drained"]
    cluster.ctl("resume", "n1").expect()
    cluster.restart("n1", health_check="")
    cluster.run("-n", 1, "true").expect()
