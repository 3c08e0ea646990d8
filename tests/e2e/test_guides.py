"""The guides' commands do what the guides say, and the docs name only what exists."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Site
from harness.bare_hosts import RIGS, BareHosts
from harness.build import SOURCE

GUIDES = SOURCE / "docs/guides"
PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]
NEXT_COMMAND = "=== next command"
# What differs between runs and between machines.
VARYING = r"(?<=pid )\d+|(?<=after )[\d.]+(?= s)|(?<=bound to CPUs ).*"


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    """A shell on "head", from which ssh reaches n1 and n2."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    with BareHosts(site.folder(), 2) as hosts:
        (hosts.folder / "ssh").symlink_to(RIGS / "rsh")
        (hosts.folder / "mpicc").symlink_to(str(shutil.which("mpicc.openmpi")))
        hosts.env["PATH"] = f"{hosts.folder}:{hosts.env['PATH']}"
        shutil.copy(SOURCE / "docs/examples/hello.c", folder)
        yield hosts


def comparable(output: str) -> list[str]:
    return sorted(re.sub(VARYING, "", output).splitlines())


def check_console_blocks(hosts: BareHosts, page: str) -> None:
    """Runs the page's commands in one shell, as a reader would."""
    blocks = re.findall(r"^```console\n(.*?)^```", (GUIDES / page).read_text(), re.M | re.S)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)
    assert steps
    commands = f"\necho {NEXT_COMMAND}\n".join(command for command, _ in steps)
    outputs = hosts.shell(f"exec 2>&1\n{commands}", limit=180).stdout.split(f"{NEXT_COMMAND}\n")
    for (command, shown), output in zip(steps, outputs, strict=True):
        assert comparable(output) == comparable(shown), f"$ {command}\n{output}"


def test_a_first_job(hosts: BareHosts) -> None:
    hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
    hosts.start_service(RIGS / "slurm", 2)
    check_console_blocks(hosts, "first-job.md")


def test_troubleshooting(hosts: BareHosts) -> None:
    check_console_blocks(hosts, "troubleshooting.md")


def test_sweeps(hosts: BareHosts) -> None:
    check_console_blocks(hosts, "sweeps.md")


def test_the_usual_tasks(hosts: BareHosts) -> None:
    Path("hosts").write_text("n1 slots=1\nn2 slots=1\n")
    hosts.shell("mpicc -o app hello.c").expect()
    commands = re.findall(r"`(rankrun .*)` \|", (GUIDES / "coming-from-mpirun.md").read_text())
    assert commands
    for command in commands:
        output = hosts.shell(command).expect().stdout
        if "--output-dir" in command:
            output = "".join(path.read_text() for path in Path("out").glob("*.out"))
        size = sum(map(int, re.findall(r"-n (\d)", command))) or 2
        assert output.count(f" of {size} on ") == size, command


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_source_paths_lead_somewhere() -> None:
    broken = []
    for page in PAGES:
        text = page.read_text()
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
        sources = re.findall(r"`((?:client|daemon|docs|lib|proto|tests)/[a-z\d_/-]+\.\w+)`", text)
        broken += [f"{page.name}: {path}" for path in sources if not (SOURCE / path).exists()]
    assert broken == []
