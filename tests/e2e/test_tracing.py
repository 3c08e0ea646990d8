"""rankrun --verbose, and the daemons' debug log."""

import re

from harness import Launcher, PersonalCluster, Site, wait_until
from harness.bare_hosts import BareHosts

JOB_STAGES = ["placing", "starting the ranks", "running", "cleaning up"]


def stages(text: str) -> list[str]:
    return re.findall(r"^rankrun: (.*?)(?: job .*)? took [\d.]+ ms$", text, re.M)


def test_verbose_explains_a_standalone_run(standalone: Launcher) -> None:
    job = standalone.run("--verbose", "--standalone", "-n", 1, "echo", "hello").expect()
    assert job.stdout == "hello\n"
    assert re.match("rankrun: running without daemons, because .*--standalone", job.stderr)
    assert stages(job.stderr) == ["discovering this host", *JOB_STAGES]


def test_verbose_names_the_cluster(cluster: PersonalCluster) -> None:
    text = cluster.run("-v", "-n", 2, "true").expect().stderr
    assert f"the cluster at {cluster.env['RANKD_SOCKET']}, because RANKD_SOCKET" in text
    assert stages(text) == ["connecting", *JOB_STAGES]


def test_verbose_shows_each_starter(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        text = hosts.run("-v", "--rsh", "rsh", "-H", "n1,n2", "true").expect().stderr
    assert "starting daemons for this job, because it names other hosts" in text
    assert re.findall(r"running rsh (n\d) .*/rankd-proxy.*join", text) == ["n1", "n2"]
    assert stages(text) == ["starting the daemons", "connecting", *JOB_STAGES,
                            "removing the daemons"]


def test_the_debug_log_traces_a_job_and_keeps_its_variables_out(site: Site) -> None:
    hosts = site.hosts(2, 'log_level = "debug"', 'log_level = "debug"')
    hosts.run("-ppn", 1, "-x", "TOKEN=hunter2", "true").expect()
    wait_until(lambda: "is stored" in hosts.file("n2", "log").read_text(), "the job's last line")
    controller, node = (hosts.file(daemon, "log").read_text() for daemon in ("controller", "n2"))
    life = ".*".join(["job 1 on n2: order to launch", "job 1 on n2: started ranks 1",
                      "ended ranks 1", "no process is left"])
    assert re.search(life, node, re.S)
    assert re.search(f"job 1 on the controller: submitted by .*placed on n\\[1-2\\].*{life}.*"
                     "job 1 on the controller: ended with exit code 0", controller, re.S)
    assert "hunter2" not in controller + node
