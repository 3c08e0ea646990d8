"""In a checkout, takes the version from the project and compiles the API's .proto files into the
package, as rankd.v1. An sdist carries both, so it needs neither the checkout nor protoc."""

import email
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
IS_SDIST = (HERE / "PKG-INFO").exists()


def find_version() -> str:
    if IS_SDIST:
        return str(email.message_from_bytes((HERE / "PKG-INFO").read_bytes())["Version"])
    project = (CHECKOUT / "CMakeLists.txt").read_text()
    return str(re.findall(r"project\(rankd VERSION (\S+)", project)[0])


def compile_messages(target: str) -> None:
    if IS_SDIST:
        return
    protoc, plugin = shutil.which("protoc"), shutil.which("grpc_python_plugin")
    if not protoc or not plugin:
        raise SystemExit("building rankd needs protoc and grpc_python_plugin; on Debian, "
                         "install protobuf-compiler-grpc")
    proto = CHECKOUT / "proto"
    outputs = [f"--{kind}_out={target}" for kind in ("python", "pyi", "grpc_python")]
    subprocess.run([protoc, f"-I{proto}", f"--plugin=protoc-gen-grpc_python={plugin}", *outputs,
                    *sorted(proto.glob("rankd/v1/*.proto"))], check=True)
    Path(target, "rankd/v1/__init__.py").touch()


class BuildWithMessages(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        compile_messages(self.build_lib)


class SdistWithMessages(sdist):  # type: ignore[misc]
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        compile_messages(base_dir)
        # In a checkout this is a link, which some releases of setuptools would pack as one.
        Path(base_dir, "LICENSE").unlink()
        shutil.copyfile(HERE / "LICENSE", Path(base_dir, "LICENSE"))


setup(version=find_version(), cmdclass={"build_py": BuildWithMessages, "sdist": SdistWithMessages})
