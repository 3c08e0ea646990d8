"""Ranks get the machine's topology with its devices, which a host discovers once."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import BUILD, Launcher, Site
from harness.bare_hosts import BareHosts
from harness.cgroups import cgroup_v1

# These print what an MPI library gets: through PMIx in hwloc's shared memory, and through PMI as
# XML.
SHOW_SHARED = ("sh", "-c", f'{BUILD}/tests/e2e/pmix_client && cat "$PMIX_SERVER_TMPDIR/hwloc.sm"')
SHOW_XML = ("bash", "-c", """
    ask() { echo "$@" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask cmd=init pmi_version=1 pmi_subversion=1
    ask cmd=get kvsname=any key=PMI_hwloc_xmlfile
    cat "${reply##*value=}"
    ask cmd=finalize""")
ON_N1 = ("--rsh", "rsh", "--host", "n1", "-n", 1)


@pytest.fixture
def hosts(site: Site) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 1) as hosts:
        yield hosts


@pytest.fixture
def cache(folder: Path) -> dict[str, str]:
    return {"RANKD_CACHE_DIR": str(folder)}


def cache_file(folder: Path) -> Path:
    [file] = (folder / f"rankd-cache-{os.geteuid()}").iterdir()
    return file


def pci_devices(xml: str) -> set[str]:
    return set(re.findall(r'type="PCIDev".* pci_busid="([^"]+)"', xml))


def own_pci_devices() -> set[str]:
    lstopo = ("lstopo-no-graphics", "--filter", "io:important", "--of", "xml")
    devices = pci_devices(subprocess.check_output(lstopo, text=True, timeout=60))
    if not devices:
        pytest.skip("needs a machine with a PCI device")
    return devices


def check_devices(launcher: Launcher, *where: str | int) -> None:
    devices = own_pci_devices()
    assert pci_devices(launcher.run(*where, *SHOW_XML).expect().stdout) == devices
    names = re.findall(r'type="OSDev".* name="([^"]+)"', launcher.run(*where, *SHOW_XML).stdout)
    shared = launcher.run(*where, *SHOW_SHARED).expect().out
    assert names and all(f"{name}\0".encode() in shared for name in names)


def test_the_topology_has_the_devices(launcher: Launcher) -> None:
    check_devices(launcher, "-n", 1)


def test_it_has_them_on_a_host_that_was_started_for_the_job(hosts: BareHosts) -> None:
    check_devices(hosts, *ON_N1)


def test_the_next_run_uses_the_cache(standalone: Launcher, cache: dict[str, str],
                                     folder: Path) -> None:
    first = standalone.run("-n", 1, *SHOW_XML, env=cache).expect().stdout
    saved = cache_file(folder).stat()
    assert cache_file(folder).parent.stat().st_mode & 0o777 == 0o700
    assert standalone.run("-n", 1, *SHOW_XML, env=cache).expect().stdout == first
    assert cache_file(folder).stat().st_mtime_ns == saved.st_mtime_ns


@pytest.mark.parametrize("damage", [lambda saved: saved[:len(saved) // 2], lambda saved: b"",
                                    lambda saved: saved.replace(b"Linux", b"Wrong")])
def test_a_damaged_cache_is_replaced(standalone: Launcher, cache: dict[str, str], folder: Path,
                                     damage: Callable[[bytes], bytes]) -> None:
    standalone.run("-n", 1, *SHOW_XML, env=cache).expect()
    cache_file(folder).write_bytes(damage(cache_file(folder).read_bytes()))
    shown = standalone.run("-n", 1, *SHOW_XML, env=cache).expect().stdout
    assert "Linux" in shown and "Wrong" not in shown
    assert cache_file(folder).read_bytes().endswith(b"</topology>\n")


def test_a_new_network_card_ends_the_cache(hosts: BareHosts, cache: dict[str, str],
                                           folder: Path) -> None:
    def saved_ns() -> int:
        hosts.run(*ON_N1, *SHOW_XML, env=cache).expect()
        return (folder / f"rankd-cache-{os.geteuid()}" / "n1.topology").stat().st_mtime_ns

    first = saved_ns()
    assert saved_ns() == first
    hosts.shell("rsh n1 ip link add card1 type veth peer name card2").expect()
    assert saved_ns() != first


def test_a_folder_that_others_can_write_to_is_no_cache(standalone: Launcher, cache: dict[str, str],
                                                       folder: Path) -> None:
    open_folder = folder / f"rankd-cache-{os.geteuid()}"
    open_folder.mkdir()
    open_folder.chmod(0o777)
    assert "Linux" in standalone.run("-n", 1, *SHOW_XML, env=cache).expect().stdout
    assert list(open_folder.iterdir()) == []


def test_the_cache_follows_the_cgroup_of_each_run(standalone: Launcher,
                                                  cache: dict[str, str]) -> None:
    def cpus(*prefix: str) -> set[int]:
        xml = standalone.run("-n", 1, *SHOW_XML, env=cache, prefix=prefix).expect().stdout
        return set(map(int, re.findall(r'type="PU" os_index="(\d+)"', xml)))

    allowed = os.sched_getaffinity(0)
    with cgroup_v1("cpuset") as cgroup:
        (cgroup / "cpuset.cpus").write_text(str(max(allowed)))
        inside = ("sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh")
        assert cpus(*inside) == {max(allowed)}
        assert cpus() >= allowed
        assert cpus(*inside) == {max(allowed)}
