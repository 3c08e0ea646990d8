"""Runs the real programs for the end-to-end tests. The fixtures are in conftest.py."""

from .build import BUILD, MPICH, OPEN_MPI, SOURCE, mpi_program, product
from .cluster import Cluster, HostsCluster, PersonalCluster
from .gate import Gate
from .launcher import Finished, Json, Launcher, Running, ids, script
from .machine import need_root, synthetic_topology
from .processes import Process, descendants, is_alive, read_process
from .site import Site
from .terminal import Terminal
from .waiting import LIMIT, wait_until

__all__ = [
    "BUILD", "LIMIT", "MPICH", "OPEN_MPI", "SOURCE", "Cluster", "Finished", "Gate", "HostsCluster",
    "Json", "Launcher", "PersonalCluster", "Process", "Running", "Site", "Terminal", "descendants",
    "ids", "is_alive", "mpi_program", "need_root", "product", "read_process", "script",
    "synthetic_topology", "wait_until",
]
