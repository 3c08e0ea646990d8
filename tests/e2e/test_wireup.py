"""Unmodified MPI programs form one world."""

from pathlib import Path

from harness import Launcher, Site, mpi_program

WORLD = ("init", "world", "finalize")


def world_of(size: int, shared: int) -> list[str]:
    return sorted(f"rank={rank} size={size} sum={sum(range(size))} shared={shared} app=0"
                  for rank in range(size))


def test_eight_ranks_on_four_nodes(site: Site, steps: Path) -> None:
    cluster = site.shared_cluster(4, pretend="core:2 pu:1")
    job = cluster.run("-n", 8, steps, *WORLD).expect()
    assert job.lines == world_of(8, shared=2)
    assert job.column("host") == ["n1", "n1", "n2", "n2", "n3", "n3", "n4", "n4"]


def test_eight_ranks_standalone(standalone: Launcher, steps: Path) -> None:
    assert standalone.run("-n", 8, steps, *WORLD).expect().lines == world_of(8, shared=8)


def test_eight_ranks_on_four_hosts(site: Site) -> None:
    hosts = site.hosts(4)
    job = hosts.run("-ppn", 2, "--oversubscribe", mpi_program(), "run=hostname", *WORLD).expect()
    assert job.lines == sorted(2 * hosts.node_names) + world_of(8, shared=2)
