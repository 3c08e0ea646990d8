// The files in a personal cluster's folder that both rankctl and the controller use.
// lib/launch/personal/tethered_nodes.h describes all of them.
#pragma once

#include <string>

namespace rankd {

inline std::string tethers_folder(const std::string& cluster) { return cluster + "/tethers"; }

// The FIFO that has a reader for as long as the host's tether lives.
inline std::string tether_input(const std::string& cluster, const std::string& host) {
  return tethers_folder(cluster) + "/" + host + ".in";
}

}  // namespace rankd
