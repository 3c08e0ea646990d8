"""lib/net/grpc/library_tuning.cc acts on the releases that it is meant for, and no others."""

import re
import socket
import ssl
import subprocess
import sys
from pathlib import Path

from harness import LIMIT, Cluster, PersonalCluster, Site
from harness.api import controller_address, owner_keys


def ask_controllers_library(cluster: Cluster, name: str, function: str) -> str:
    """Calls a function that returns text. This process may have another copy of the library."""
    maps = Path(f"/proc/{cluster.pid('controller')}/maps").read_text()
    [path] = set(re.findall(rf"/.*/{name}\.so.*", maps))
    script = (f"import ctypes; call = ctypes.CDLL({path!r}).{function}; "
              "call.restype = ctypes.c_char_p; print(call(0).decode())")
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=LIMIT)


def test_only_openssl_3_0_is_kept_from_sending_tickets(cluster: PersonalCluster) -> None:
    keys = owner_keys(cluster)
    context = ssl.create_default_context(cafile=keys / "authority.pem")
    context.load_cert_chain(keys / "resource-manager.pem", keys / "resource-manager.key")
    context.set_alpn_protocols(["h2"])
    host, _, port = controller_address(cluster).rpartition(":")
    with context.wrap_socket(socket.create_connection((host, int(port)), LIMIT),
                             server_hostname="rankctld") as connection:
        # Any tickets come before the server's first frame of HTTP/2.
        assert connection.recv(1) and connection.version() == "TLSv1.3"
        has_ticket = connection.session is not None and connection.session.has_ticket
    version = ask_controllers_library(cluster, "libcrypto", "OpenSSL_version")
    assert has_ticket != version.startswith("OpenSSL 3.0."), version


def test_only_grpc_1_51_has_its_read_chunks_switched_off(site: Site) -> None:
    cluster = PersonalCluster(site.folder(), 1)
    cluster.env["GRPC_VERBOSITY"] = "debug"
    log = site.start(cluster).file("controller", "log").read_text()
    # That is how release 1.51 numbers its C interface.
    if ask_controllers_library(cluster, "libgrpc", "grpc_version_string").startswith("29."):
        assert re.search(r"EXPERIMENT tcp_read_chunks +OFF \(default:ON", log)
    else:
        assert "tcp_read_chunks" not in log
