"""make_archive.py BUILD: packs what scripts/build-conda has built. scripts/make-archive runs this.

The programs find their libraries in lib/rankd by a path that is written into each file, and never
by a variable, which ranks could inherit. It is an RPATH rather than a RUNPATH, so it also wins over
the LD_LIBRARY_PATH of a user's MPI library, which may have an OpenPMIx or hwloc of its own.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

NEWEST_GLIBC = (2, 28)
# These are the parts of the C library, and all that the archive takes from the system.
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|pthread|rt|resolv|util))\.so\.\d+")
# Their code is compiled into the programs from headers, so no library shows that they are there.
# utfcpp is compiled in too, but its licence asks for no notice in object code.
COMPILED_IN = ("cli11", "fmt", "rapidjson", "spdlog", "tomlplusplus", "xxhash")
LIBCSV_NOTICES = ("/usr/share/doc/libcsv-dev/copyright", "/usr/share/common-licenses/LGPL-2.1")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[str]
    unpacked: Path


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def read_packages(env: Path) -> list[Package]:
    records = [json.loads(path.read_text()) for path in sorted(env.glob("conda-meta/*.json"))]
    return [Package(record["name"], f"{record['version']} {record['build']}",
                    record.get("license", ""), frozenset(record["files"]),
                    Path(record["extracted_package_dir"])) for record in records]


class Tree:
    """The folder that becomes the archive."""

    def __init__(self, root: Path, env: Path) -> None:
        self.root = root
        self.env = env
        self.packages = read_packages(env)
        self.libraries = root / "lib/rankd"
        self.borrowed: list[Path] = []

    def borrow(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        self.borrowed.append(source.resolve())

    def add_pmix_files(self) -> None:
        """lib/shepherd/pmix/pmix_library.cc tells OpenPMIx of these two folders."""
        for pattern, folder in ("lib/pmix/*.so", "plugins"), ("share/pmix/help-*", "messages"):
            for path in self.env.glob(pattern):
                self.borrow(path, self.libraries / "pmix" / folder / path.name)

    def binaries(self) -> list[Path]:
        return [path for path in sorted(self.root.rglob("*"))
                if path.is_file() and not path.is_symlink() and is_elf(path)]

    def add_needed_libraries(self) -> None:
        waiting = self.binaries()
        while waiting:
            for name in output_of("patchelf", "--print-needed", waiting.pop()).split():
                if not GLIBC.fullmatch(name) and not (self.libraries / name).exists():
                    self.borrow(self.env / "lib" / name, self.libraries / name)
                    waiting.append(self.libraries / name)

    def relocate(self, binary: Path) -> None:
        subprocess.run([self.env / "bin" / f"{platform.machine()}-conda-linux-gnu-strip",
                        "--strip-unneeded", binary], check=True)
        # OpenSSL, OpenPMIx and others look for settings and plug-ins under the folder in which they
        # were installed. On another machine anybody might own that, so it becomes one that cannot
        # exist. The length has to stay the same.
        prefix = os.fsencode(self.env)
        if len(prefix) < len("/dev/null"):
            sys.exit("make-archive: give a folder with a longer path")
        nowhere = b"/dev/null".ljust(len(prefix), b"/")
        binary.write_bytes(binary.read_bytes().replace(prefix, nowhere))
        path = os.path.relpath(self.libraries, binary.parent)
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{path}", binary],
                       check=True)
        binary.chmod(0o755)

    def check_symbol_versions(self, binary: Path) -> None:
        listing = output_of(self.env / "bin" / f"{platform.machine()}-conda-linux-gnu-readelf",
                            "--version-info", binary)
        for version in re.findall(r"Name: GLIBC_(\S+)", listing.partition("Version needs")[2]):
            numbers = version.split(".")
            if not all(map(str.isdigit, numbers)) or tuple(map(int, numbers[:2])) > NEWEST_GLIBC:
                sys.exit(f"make-archive: {binary.name} needs GLIBC_{version}")

    def copy_licence(self, package: Package, folder: Path) -> None:
        if (package.unpacked / "info/licenses").is_dir():
            shutil.copytree(package.unpacked / "info/licenses", folder, dirs_exist_ok=True)
        elif package.licence == "GPL-3.0-only WITH GCC-exception-3.1":
            # GCC's libraries carry only the exception, and the linker has the licence itself.
            [linker] = [each for each in self.packages if each.name.startswith("ld_impl_")]
            [exception] = [name for name in package.files if name.startswith("share/licenses/")]
            shutil.copy(linker.unpacked / "info/licenses/COPYING3", folder)
            shutil.copy(self.env / exception, folder)
        elif package.name == "libsqlite":
            (folder / "NOTICE").write_text("SQLite is in the public domain.\n")
        else:
            sys.exit(f"make-archive: found no licence of {package.name} in {package.unpacked}")

    def add_licences(self) -> None:
        bundled = {package for package in self.packages if package.name in COMPILED_IN}
        for path in self.borrowed:
            name = str(path.relative_to(self.env.resolve()))
            [owner] = [package for package in self.packages if name in package.files]
            bundled.add(owner)
        folder = self.root / "share/doc/rankd/bundled"
        lines = ["This archive holds code of these packages of conda-forge, whose recipes name",
                 "their sources. The licences are in the folders beside this file.", ""]
        for package in sorted(bundled, key=lambda package: package.name):
            (folder / package.name).mkdir(parents=True)
            self.copy_licence(package, folder / package.name)
            lines.append(f"{package.name} {package.version}: {package.licence}")
        # conda-forge has no libcsv, so rankrun is linked with Debian's.
        (folder / "libcsv").mkdir()
        for notice in LIBCSV_NOTICES:
            shutil.copy(notice, folder / "libcsv")
        version = output_of("dpkg-query", "--show", "--showformat", "${Version}", "libcsv-dev")
        lines += ["", f"rankrun also holds Debian's libcsv {version}, under the LGPL 2.1 or later.",
                  "Its source is Debian's source package libcsv. To link rankrun with another",
                  "libcsv, build rankd from its source, as ../guides/installing.md says."]
        (folder / "packages.txt").write_text("\n".join(lines) + "\n")


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    build = Path(sys.argv[1])
    version = output_of(build / "bin/rankd", "--version").split()[1]
    name = f"rankd-{version}-linux-{platform.machine()}"
    with tempfile.TemporaryDirectory(dir=build) as stage:
        # The systemd units name the programs under this prefix. The component leaves out the C++
        # library, which is of use only with the protobuf and gRPC that it was built with.
        subprocess.run(["cmake", "--install", build, "--prefix", "/usr", "--component",
                        "Unspecified"], env=os.environ | {"DESTDIR": stage}, check=True,
                       stdout=subprocess.DEVNULL)
        tree = Tree(Path(stage, "usr"), build / "env")
        tree.add_pmix_files()
        tree.add_needed_libraries()
        for binary in tree.binaries():
            tree.relocate(binary)
            tree.check_symbol_versions(binary)
        tree.add_licences()
        shutil.copy(build / "left-out.txt", tree.root / "share/doc/rankd")
        with tarfile.open(build / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
            archive.add(tree.root, name, filter=owned_by_root)
    print(build / f"{name}.tar.gz")


if __name__ == "__main__":
    main()
