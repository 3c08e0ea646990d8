"""Imitated GPUs: the files that a vendor's kernel driver would show, in one mount namespace.

GPU number N has the PCI address 0000:1N:00.0 and, if it is NVIDIA's or AMD's, the UUID uuid(N). Its
device file is a character device, such as /dev/nvidiaN, so Slurm's gres.conf can name it. No
program can compute on it. All of this needs root.
"""

import shlex
from collections.abc import Iterable

from .launcher import Launcher, Word

# shadow replaces a folder with one that has the same entries. No other namespace sees its new ones.
SHADOW = """
shadow() {
  copy=$(mktemp -d -p /tmp)
  mount -t tmpfs -o mode=755 tmpfs "$copy"
  for entry in "$1"/*; do
    case $entry in /dev/tty[0-9S]* | /dev/nvidia* | */dri | */drm | */kfd) continue ;; esac
    if [ -L "$entry" ]; then cp -P "$entry" "$copy"; continue; fi
    if [ -d "$entry" ]; then mkdir "$copy/${entry##*/}"; else : >"$copy/${entry##*/}"; fi
    mount --rbind "$entry" "$copy/${entry##*/}"
  done
  mount --move "$copy" "$1"
  rmdir "$copy"
}
put() {
  mkdir -p "${1%/*}"
  printf '%b\\n' "$2" >"$1"
}
shadow /dev
shadow /sys/class
mount -t tmpfs -o mode=755 tmpfs /proc/driver
"""


def uuid(number: int) -> str:
    return f"GPU-{0xabc0 + number:016x}"


def _driver_files(vendor: str, number: int) -> dict[str, str]:
    address = f"0000:1{number}:00.0"
    if vendor == "nvidia":
        return {f"/proc/driver/nvidia/gpus/{address}/information":
                f"GPU UUID: {uuid(number)}\\nDevice Minor: {number}"}
    device = f"/sys/class/drm/renderD{128 + number}/device"
    files = {f"{device}/uevent": f"PCI_SLOT_NAME={address}"}
    if vendor == "amd":
        return files | {f"/sys/class/kfd/kfd/topology/nodes/{number + 1}/properties":
                        f"simd_count 440\\ndrm_render_minor {128 + number}\\n"
                        f"unique_id {0xabc0 + number}"}
    # Each card has two tiles, which its drivers xe and i915 show in different places.
    tiles = {"intel-xe": "tile{}/gt0/id", "intel-i915": f"drm/card{number}/gt/gt{{}}/id"}[vendor]
    return files | {f"{device}/vendor": "0x8086"} | {f"{device}/{tiles.format(tile)}": str(tile)
                                                     for tile in range(2)}


def _make_device_file(vendor: str, number: int) -> str:
    if vendor == "nvidia":
        return f"mknod -m 666 /dev/nvidia{number} c 195 {number}"
    return f"mkdir -p /dev/dri; mknod -m 666 /dev/dri/renderD{128 + number} c 226 {128 + number}"


def _imitation(vendor: str, count: int, usable: Iterable[int] | None) -> str:
    lines = [f"put {path} '{text}'" for number in range(count)
             for path, text in _driver_files(vendor, number).items()]
    lines += [_make_device_file(vendor, number)
              for number in (range(count) if usable is None else usable)]
    return SHADOW + "\n".join(lines)


def _run_on(hosts: Launcher, host: str, script: str) -> None:
    command = f"sh -ec {shlex.quote(script)}"
    entry = ["sh", "-c"] if host == "head" else ["rsh", host]
    hosts.spawn(*entry, command).finish().expect()


def imitate_gpus(hosts: Launcher, host: str, vendor: str = "nvidia", count: int = 4,
                 usable: Iterable[int] | None = None) -> None:
    """Gives GPUs to one of the hosts of tests/rigs/hosts, for as long as it lasts.

    The vendor is "nvidia", "amd", "intel-xe" or "intel-i915". Only the `usable` GPUs get a device
    file, and by default all do. Call it before starting a daemon there, such as slurmd or rankd.
    """
    _run_on(hosts, host, _imitation(vendor, count, usable))


def add_device_file(hosts: Launcher, host: str, number: int, vendor: str = "nvidia") -> None:
    """Makes one of a host's imitated GPUs usable."""
    _run_on(hosts, host, _make_device_file(vendor, number))


def seeing_gpus(vendor: str = "nvidia", count: int = 4,
                usable: Iterable[int] | None = None) -> list[Word]:
    """A prefix that gives GPUs to one command. `usable` stands for what a device cgroup allows."""
    return ["unshare", "--mount", "sh", "-ec", _imitation(vendor, count, usable) + '\nexec "$@"',
            "sh"]
