#include "lib/client/cluster_socket.h"

#include <unistd.h>

#include "lib/base/os/system_paths.h"

namespace rankd {

std::optional<std::string> find_cluster_socket(const Environment& environment) {
  const std::string_view chosen = environment.get(kSocketVariable).value_or("");
  if (!chosen.empty()) return std::string(chosen);
  if (access(kSystemNodeConfig, F_OK) == 0 || access(kSystemSocket, F_OK) == 0) {
    return kSystemSocket;
  }
  return std::nullopt;
}

}  // namespace rankd
