#include "daemon/controller/starter_watch.h"

#include <fcntl.h>

#include <cerrno>

#include "lib/client/tether_files.h"

namespace rankd {

void StarterWatch::node_left(const std::string& node) {
  Fd input(open(tether_input(cluster_, node).c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!input) {
    if (errno == ENXIO) on_gone_(node);
    return;
  }
  inputs_.try_emplace(node, loop_, std::move(input), [this, node] {
    on_gone_(node);
    inputs_.erase(node);
  });
}

}  // namespace rankd
