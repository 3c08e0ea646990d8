"""The relocatable archive. scripts/test-archive unpacks it as $RANKD_BUILD and runs these tests."""

import os
import re
import subprocess
from pathlib import Path

from harness import BUILD, Gate, Launcher, PersonalCluster, Site, mpi_program, product
from harness.bare_hosts import RIGS, BareHosts

WORLD = ("init", "world", "finalize")
BUNDLED = BUILD / "lib/rankd"
GLIBC = re.compile(r"(ld-.*|lib(c|m|dl|pthread|rt|resolv|util|nss_\w+))[.-].*")


def libraries_of(pid: int) -> set[Path]:
    return set(map(Path, re.findall(r"/.*\.so.*", Path(f"/proc/{pid}/maps").read_text())))


def needed_by(binary: Path) -> set[Path]:
    listing = subprocess.check_output(["ldd", binary], text=True)
    assert "not found" not in listing
    return {Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing)}


def foreign(libraries: set[Path]) -> set[Path]:
    return {path for path in libraries
            if BUNDLED not in path.parents and not GLIBC.fullmatch(path.name)}


def test_a_job_runs_here_with_no_variable_set(standalone: Launcher, steps: Path) -> None:
    job = standalone.spawn("env", "-i", f"TMPDIR={standalone.temporary}", product("rankrun"),
                           "-n", 2, "-x", "HOME=/", steps, *WORLD).finish().expect()
    assert job.stdout.count("size=2 sum=1") == 2 and job.stderr == ""


def test_a_job_runs_across_hosts_that_have_it_on_no_path(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env["PATH"] = f"{RIGS}:/usr/sbin:/usr/bin"
        hosts.start_service(RIGS / "sshd", "n1", "n2")
        job = hosts.run("-H", "n1,n2", "-n", 2, mpi_program(), "run=hostname", *WORLD).expect()
        assert job.lines[:2] == ["n1", "n2"] and job.stdout.count("size=2 sum=1") == 2


def test_a_table_runs_with_preloaded_files(cluster: PersonalCluster) -> None:
    Path("cases.csv").write_text('name,ranks\n"sea, ice",1\nrock,2\n')
    Path("data").write_text("carried")
    job = cluster.run("--table", "cases.csv", "-n", "%{ranks}", "--preload-files", "data",
                      "sh", "-c", 'echo "$0 $(cat "$RANKD_FILES/data")"', "%{name}")
    assert job.expect().lines == ["rock carried", "rock carried", "sea, ice carried"]


def test_the_drop_in_links_lead_to_its_own_rankrun() -> None:
    links = [path for path in (BUILD / "libexec/rankd/drop-in").rglob("*") if path.is_symlink()]
    assert links and {path.resolve() for path in links} == {product("rankrun")}


def test_its_files_are_linked_only_with_glibc_and_each_other() -> None:
    for binary in *BUILD.glob("bin/*"), *BUNDLED.rglob("*.so*"):
        assert foreign(needed_by(binary)) == set(), binary


def test_the_programs_take_only_glibc_from_the_system(cluster: PersonalCluster, gate: Gate) -> None:
    # The shepherd loads the PMIx server's plug-ins only when a rank connects.
    job = cluster.start("--host", "n1", "-n", 1, mpi_program(), "init", f"run={gate}", "finalize")
    gate.wait_for(1)
    shepherd = cluster.shepherds("n1")[0].pid
    for pid in job.pid, cluster.pid("controller"), cluster.pid("n1"), shepherd:
        loaded = libraries_of(pid)
        # To look up a user, glibc loads the modules in nsswitch.conf, and whatever those need.
        modules = [path for path in loaded if path.name.startswith("libnss_")]
        assert foreign(loaded).difference(*map(needed_by, modules)) == set()
    assert {*BUNDLED.glob("pmix/plugins/*")} & libraries_of(shepherd)
    gate.open()
    job.finish().expect()


def test_nothing_of_it_reaches_the_ranks(launcher: Launcher) -> None:
    shown = launcher.run("-n", 1, mpi_program(), "init", "run=cat /proc/$PPID/maps; env",
                         "finalize", env={"PATH": "/usr/bin"}).expect().stdout
    assert "libpmix.so" in shown and "PMIX_NAMESPACE=" in shown
    assert str(BUILD / "lib") not in shown and str(BUILD / "bin") not in shown


def test_a_users_library_path_does_not_displace_its_libraries(standalone: Launcher,
                                                              folder: Path) -> None:
    for library in BUNDLED.glob("*.so*"):
        (folder / library.name).write_text("This is not a library.")
    job = standalone.run("-n", 1, "printenv", "LD_LIBRARY_PATH",
                         env={"LD_LIBRARY_PATH": str(folder)})
    assert job.expect().lines == [str(folder)]


def test_it_carries_the_licence_of_each_package() -> None:
    folder = BUILD / "share/doc/rankd/bundled"
    names = re.findall(r"^(\S+) \S+ \S+: ", (folder / "packages.txt").read_text(), re.M)
    assert {"libgrpc", "libhwloc", "libpmix", "libstdcxx", "openssl", "cli11"} <= set(names)
    assert "xxhash" in names and {"copyright", "LGPL-2.1"} <= set(os.listdir(folder / "libcsv"))
    assert all(os.listdir(folder / name) for name in names)
    assert (folder.parent / "copyright").exists()
