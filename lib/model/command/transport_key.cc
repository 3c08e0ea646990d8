#include "lib/model/command/transport_key.h"

#include <fmt/format.h>

#include <optional>
#include <random>

#include "lib/base/os/environment.h"

namespace rankd {
namespace {

std::optional<std::string> chosen_transport_key(const v1::App& app) {
  Environment variables;
  variables.put_all(app.environment());
  return std::optional<std::string>(variables.get(kTransportKeyVariable));
}

}  // namespace

std::string transport_key(const v1::JobSpec& spec, const std::string& name_space) {
  if (!spec.apps().empty()) {
    if (std::optional<std::string> chosen = chosen_transport_key(spec.apps(0))) return *chosen;
  }
  // The namespace has 128 random bits, and is a secret. The key may appear in the names of shared
  // files, so only 64 bits go into it.
  std::mt19937_64 numbers(std::hash<std::string>()(name_space));
  const uint64_t first = numbers();
  return fmt::format("{:016x}-{:016x}", first, numbers());
}

void hand_down_transport_key(const std::string& key, v1::App& spawned) {
  if (!chosen_transport_key(spawned))
    spawned.add_environment(fmt::format("{}={}", kTransportKeyVariable, key));
}

}  // namespace rankd
