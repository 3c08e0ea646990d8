"""Compiles the API's .proto files into the package, as rankd.v1."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PROTO = Path(__file__).resolve().parents[2] / "proto"


class BuildWithMessages(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        protoc, plugin = shutil.which("protoc"), shutil.which("grpc_python_plugin")
        if not protoc or not plugin:
            raise SystemExit("building rankd needs protoc and grpc_python_plugin; on Debian, "
                             "install protobuf-compiler-grpc")
        outputs = [f"--{kind}_out={self.build_lib}" for kind in ("python", "pyi", "grpc_python")]
        subprocess.run([protoc, f"-I{PROTO}", f"--plugin=protoc-gen-grpc_python={plugin}", *outputs,
                        *sorted(PROTO.glob("rankd/v1/*.proto"))], check=True)
        Path(self.build_lib, "rankd/v1/__init__.py").touch()


setup(cmdclass={"build_py": BuildWithMessages})
