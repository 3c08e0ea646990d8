"""A very wide job is registered with PMIx without its map. Here small jobs are made to do so."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Cluster, Site, mpi_program

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
NO_MAP = {"RANKD_PMIX_MAP_LIMIT": "0"}
WORLD = ("init", "world", "finalize")


@pytest.fixture
def nodes(site: Site) -> Cluster:
    return site.shared_cluster(4, topology="core:2 pu:1")


def client_release() -> int:
    """The first number of the release of the library that the client loads."""
    return int(subprocess.check_output([CLIENT, "--version"], text=True).split()[1].split(".")[0])


@pytest.mark.parametrize("options", [
    (),
    ("--mca", "pmix_base_async_modex", "1", "--mca", "pmix_base_collect_data", "0"),
    ("--mca", "coll_han_priority", "100"),
    ("--map-by", "node"),
], ids=["fence", "direct-modex", "hierarchical", "dealt"])
def test_one_world(nodes: Cluster, options: tuple[str, ...]) -> None:
    job = nodes.run("-n", 8, *options, mpi_program(), *WORLD, env=NO_MAP).expect()
    assert job.lines == [f"rank={rank} size=8 sum=28 shared=2 app=0" for rank in range(8)]
    assert job.stderr == ""


def test_each_library_forms_one_world(nodes: Cluster, steps: Path) -> None:
    job = nodes.run("-n", 4, steps, *WORLD, env=NO_MAP).expect()
    assert job.lines == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


@pytest.mark.parametrize("env", [{}, NO_MAP], ids=["map", "no-map"])
def test_questions_about_other_nodes(nodes: Cluster, env: dict[str, str]) -> None:
    job = nodes.run("-n", 8, CLIENT, "neighbours", "n1", "n3", env=env).expect()
    # An earlier client looks only at what it was given at its start.
    far = "on n3:" if env and client_release() < 5 else "on n3: 4 5"
    assert job.lines == ["on n1: 0 1", far, "rank 2 is here: n2, local rank 0"]
