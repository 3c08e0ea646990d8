"""The recipe for Spack 1.0 and later. docs/guides/installing.md says how to use it."""

import os
import re
from pathlib import Path

from spack.package import conflicts, depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

CHECKOUT = Path(__file__).resolve().parents[7]
RELEASE = re.findall(r"project\(rankd VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())[0]


class Rankd(CMakePackage):  # type: ignore[misc]
    """A runtime for MPI jobs: a launcher that stands in for mpirun, a node daemon and a
    controller."""

    # `spack dev-build` takes the source from a checkout instead.
    url = f"file://{os.getcwd()}/rankd-{RELEASE}.tar.gz"
    manual_download = True

    license("BSD-3-Clause")

    version(RELEASE)

    variant("metrics", default=True, description="Serve Prometheus metrics")
    variant("postgresql", default=False, description="Offer PostgreSQL as the store")
    # Spack has no libcsv to depend on, so the build stops unless the system has it.
    variant("tables", default=True, description="Offer rankrun --table, with the system's libcsv")

    requires("platform=linux")
    conflicts("%gcc@:11", msg="rankd is written in C++23")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("cli11@2.1:")
    depends_on("elfutils@0.188:")
    depends_on("fmt@9.1:")
    depends_on("grpc@1.51: +shared cxxstd=17")
    depends_on("hwloc@2.4:")
    depends_on("libuv@1.44:")
    depends_on("openssl@3:")
    depends_on("pmix@4.2:")
    depends_on("postgresql@14:", when="+postgresql")
    depends_on("prometheus-cpp@1:", when="+metrics")
    depends_on("protobuf@3.21:")
    depends_on("spdlog@1.10:")
    depends_on("rapidjson@1.1:", type="build")
    depends_on("xxhash@0.8:", type="build")
    depends_on("sqlite@3.40:")
    depends_on("zlib-api")
    depends_on("tomlplusplus@3.3:")
    depends_on("utf8cpp@3.2:", type="build")

    def cmake_args(self) -> list[str]:
        return [
            self.define("BUILD_TESTING", False),
            self.define("CMAKE_UNITY_BUILD", True),
            self.define("CMAKE_UNITY_BUILD_BATCH_SIZE", "0"),
            self.define_from_variant("RANKD_METRICS", "metrics"),
            self.define_from_variant("RANKD_POSTGRESQL", "postgresql"),
            self.define("RANKD_TABLES", "REQUIRED" if self.spec.satisfies("+tables") else "OFF"),
            # The build would otherwise use what the system happens to have.
            self.define("MOLD", False),
            self.define("RANKD_JOURNAL", False),
            self.define("RANKD_PAM", False),
            self.define("RANKD_REFLECTION", False),
        ]
