"""The guide's OpenFOAM study, under a real Slurm. scripts/test-openfoam runs this."""

import csv
import re
import shutil
from pathlib import Path

from harness import BUILD, SOURCE, Site, wait_until
from harness.bare_hosts import RIGS, BareHosts

LIMIT = 300


def read_rows(path: str) -> list[dict[str, str]]:
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def solve_with_open_mpi(hosts: BareHosts, row: dict[str, str]) -> Path:
    """Runs one case without rankd."""
    case = Path(shutil.copytree("cavity", f"reference/{row['name']}"))
    for source in list(case.rglob("*.in")):
        text = source.read_text().replace("%{nu}", row["nu"]).replace("%{cores}", row["cores"])
        source.with_suffix("").write_text(
            text.replace("mpirun", "mpirun.openmpi --allow-run-as-root"))
    hosts.shell(f"cd {case} && WM_PROJECT_DIR=/usr/share/openfoam sh -e Allrun",
                limit=LIMIT).expect()
    return case


def test_a_study_resumes_in_a_second_allocation(site: Site) -> None:
    section = (SOURCE / "docs/guides/sweeps.md").read_text().split("calls mpirun itself")[1]
    preparation, job = re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)
    Path("study.sh").write_text(job.replace("/usr/local/libexec/rankd", str(BUILD)))
    journal = Path("cavity.done")
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2)
        hosts.shell(f"set -e\n{preparation}").expect()

        first = hosts.spawn("sbatch", "--wait", "--output", "first", "study.sh")
        wait_until(lambda: not first.is_running() or (
            journal.exists() and journal.read_text().count("\ntask ") >= 2
            and Path("runs/re50/log.icoFoam").exists()), "the third case to be solving", LIMIT)
        hosts.shell("scancel --me").expect()
        first.finish(LIMIT)
        halfway = read_rows("results.csv")
        done = [row for row in halfway if row["state"] == "succeeded"]
        assert 2 <= len(done) < 6, Path("first").read_text()
        assert "stopped" in [row["state"] for row in halfway]

        hosts.shell("sbatch --wait --output second study.sh", limit=LIMIT).expect()
        assert f"skipping {len(done)} of 6 tasks" in Path("second").read_text()
        rows = read_rows("results.csv")
        print(Path("first").read_text(), Path("results.csv").read_text())
        assert [row["state"] for row in rows] == ["succeeded"] * 6
        assert all(row in rows for row in done) and {row["hosts"] for row in rows} == {"n1", "n2"}

        for row in rows:
            ours, theirs = Path(row["directory"]), solve_with_open_mpi(hosts, row)
            assert "nProcs : 2" in (ours / "log.icoFoam").read_text()
            for field in "0.5/U", "0.5/p":
                assert (ours / field).read_bytes() == (theirs / field).read_bytes()
        assert len({Path(row["directory"], "0.5/U").read_bytes() for row in rows}) == 6
