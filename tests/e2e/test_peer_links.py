"""A node finds out within seconds that it cannot reach another, and when it can again."""

import subprocess

from harness import Site, wait_until


def test_a_link_that_goes_dead_is_named_and_made_again(site: Site) -> None:
    hosts = site.hosts(1)
    job = hosts.start("-n", 1, "cat", stdin=subprocess.PIPE)
    assert job.process.stdin

    def firewall(change: str) -> None:
        """What the login node sends from or to a rankd's port vanishes."""
        for end in "sport", "dport":
            hosts.shell(f"ip rule {change} ipproto tcp {end} 7461 blackhole").expect()

    def wait_for_log(text: str) -> None:
        wait_until(lambda: text in hosts.file("head", "log").read_text(), repr(text), limit=15)

    job.process.stdin.write(b"before\n")
    job.process.stdin.flush()
    job.wait_for_stdout("before")
    firewall("add")
    job.process.stdin.write(b"after\n")
    job.process.stdin.close()
    wait_for_log("no link to the node at 10.77.0.1:7461")
    firewall("del")
    assert job.finish().expect().stdout == "before\nafter\n"
