"""GPUs in `rankctl top`, --usage and the page, with imitations of the vendors' libraries.

Where $RANKD_NVML_HEADER or $RANKD_ROCM_SMI_HEADER names the vendor's own header, the imitation is
built with that header's types.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import SOURCE, Gate, Launcher, script, wait_until
from harness.launcher import Running, Word

MIB = 1 << 20


@pytest.fixture(autouse=True)
def driver(folder: Path, request: pytest.FixtureRequest) -> None:
    """Builds the library, and makes ./device lead to a file named like the driver's."""
    name = getattr(request, "param", "nvml")
    library, device = {"nvml": ("libnvidia-ml.so.1", "dev/nvidiactl"),
                       "rocm_smi": ("librocm_smi64.so", "dev/kfd")}[name]
    header = os.environ.get(f"RANKD_{name.upper()}_HEADER")
    checks = [f'-DVENDOR_HEADER="{header}"', f"-I{Path(header).parents[1]}"] if header else []
    subprocess.run(["cc", "-shared", "-fPIC", f'-DFOLDER="{folder}"', *checks, "-o", library,
                    SOURCE / f"tests/e2e/harness/imitated_{name}.c"], check=True)
    Path("dev").mkdir()
    Path(device).touch()
    Path("device").symlink_to(device)


def start(launcher: Launcher, gate: Gate, *options: Word) -> Running:
    """Rank 0 uses GPU 0. A child of rank 1 uses GPUs 0 and 1. Rank 2 opens no GPU."""
    script(Path("on"), f"""for gpu in $1; do echo $gpu $$ $2 >>contexts; done
        exec {gate} 9<device""")
    rank = f"case $RANKD_RANK in 0) exec ./on 0 100;; 1) ./on '0 1' 300; true;; 2) {gate};; esac"
    job = launcher.start(*options, "-n", 3, "--oversubscribe", "sh", "-c", rank, report=False,
                         env={"LD_LIBRARY_PATH": str(Path.cwd())})
    gate.wait_for(3)
    return job


def top(launcher: Launcher, job: Running, *options: str) -> str:
    return launcher.spawn("rankctl", "top", "--standalone", job.pid,
                          *options).finish().expect().stdout


@pytest.mark.parametrize("driver", ["nvml", "rocm_smi"], indirect=True)
def test_top_shows_each_ranks_gpus_and_nothing_asks_before(standalone: Launcher,
                                                           gate: Gate) -> None:
    job = start(standalone, gate)
    assert not Path("asked").exists()
    rows = [line.split() for line in top(standalone, job).splitlines()]
    assert [row[8:10] for row in rows] == [
        ["GPU", "GPU-MEMORY"], ["80%", "100MiB"], ["100%", "600MiB"], ["-", "-"]]
    ranks = json.loads(top(standalone, job, "--json"))["ranks"]
    assert [(rank.get("gpu_share"), rank.get("gpu_memory_bytes")) for rank in ranks] == [
        (0.8, 100 * MIB), (1, 600 * MIB), (None, None)]
    gate.open()
    assert job.finish().expect().stderr == ""


def test_usage_and_the_page_have_the_mean_use_and_the_peak_memory(standalone: Launcher,
                                                                  gate: Gate) -> None:
    job = start(standalone, gate, "--usage", "--report", "page.html")
    # The third reading from now begins after one with both ranks has ended.
    for _ in range(3):
        Path("asked").unlink(missing_ok=True)
        wait_until(Path("asked").exists, "a reading")
    gate.open()
    summary = job.finish().expect().stderr
    assert "mean GPU use: 80% to 100% (rank 1), median 80%" in summary
    assert "peak GPU memory: 100 MiB to 600 MiB (rank 1), median 100 MiB, 700 MiB in all" in summary
    page = Path("page.html").read_text()
    assert "<title>rank 0: 80%</title>" in page and "<title>rank 1: 600 MiB</title>" in page


def test_a_failing_driver_costs_only_the_gpus_figures(standalone: Launcher, gate: Gate) -> None:
    job = start(standalone, gate)
    for fault, reason in (("hang", "the GPUs' driver did not answer within 2 s"),
                          ("crash", "rankd-gpu-usage has failed")):
        Path(fault).touch()
        *table, last = top(standalone, job).splitlines()
        assert len(table) == 4 and last == f"the GPUs of ranks 0-1 could not be read: {reason}"
        Path(fault).unlink()
    Path("lost").touch()
    assert json.loads(top(standalone, job, "--json"))["ranks"][0]["gpu_share"] == 0.8
    gate.open()
    job.finish().expect()


def test_a_reading_that_hangs_does_not_outlive_the_job(standalone: Launcher, gate: Gate) -> None:
    Path("hang").touch()
    job = start(standalone, gate, "--usage")
    wait_until(Path("asked").exists, "a reading")
    gate.open()
    assert "rankd-gpu-usage" not in job.finish().expect().stderr
