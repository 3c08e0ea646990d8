"""The fixtures. Each test runs in a folder of its own, and fails if its jobs leave anything."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import MPICH, OPEN_MPI, Gate, Launcher, PersonalCluster, Site, mpi_program
from harness.machine import isolate
from harness.users import accounts

FAILED = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def site() -> Iterator[Site]:
    isolate()
    site = Site()
    yield site
    site.close()


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    site = getattr(item, "funcargs", {}).get("site")
    if site and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        item.stash[FAILED] = True
        for path, tail in site.logs():
            item.add_report_section(call.when, path, tail)


@pytest.fixture(autouse=True)
def folder(site: Site, request: pytest.FixtureRequest,
           monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The working directory."""
    folder = site.folder()
    monkeypatch.chdir(folder)
    yield folder
    site.end_test(passed=not request.node.stash.get(FAILED, False))


@pytest.fixture
def gate(site: Site) -> Gate:
    return site.gate()


@pytest.fixture(scope="module")
def programs(site: Site) -> Iterator[Path]:
    """Makes the accounts of harness.users, and gives the folder with the programs for them."""
    with accounts(site) as folder:
        yield folder


@pytest.fixture
def standalone(site: Site) -> Launcher:
    return site.standalone


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    """n1 and n2, each with a synthetic 2 packages of 4 cores. Tests share it."""
    return site.shared_cluster(2, topology="package:2 [numa] core:4 pu:1")


@pytest.fixture(params=["standalone", "cluster"])
def launcher(request: pytest.FixtureRequest) -> Launcher:
    """The test runs once in each mode."""
    launcher: Launcher = request.getfixturevalue(request.param)
    return launcher


@pytest.fixture(params=[OPEN_MPI, MPICH])
def steps(request: pytest.FixtureRequest) -> Path:
    """programs/steps.c. The test runs once with each MPI library."""
    return mpi_program("steps", request.param)
