#include "lib/control/actions.h"

#include <ranges>

namespace rankd {

wire::Events& Actions::events_for(ClientId client) {
  // Far enough to pass what one report causes: a message for each watcher, and one for its node.
  constexpr size_t kMessagesSearched = 64;
  for (auto& [link, message] :
       messages | std::views::reverse | std::views::take(kMessagesSearched)) {
    if (link != client.link) continue;
    if (message.client_reply().client() != client.serial ||
        !message.client_reply().reply().has_events()) {
      break;
    }
    return *message.mutable_client_reply()->mutable_reply()->mutable_events();
  }
  reply(client, {});
  return *messages.back().second.mutable_client_reply()->mutable_reply()->mutable_events();
}

}  // namespace rankd
