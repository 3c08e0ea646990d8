// The one table of how rankd, rankctld and rankrun treat each kind of client request. A new kind in
// wire::Request does not compile until it has a whole row in request_properties.cc.
#pragma once

#include "rankd/wire/client.pb.h"

namespace rankd {

struct RequestProperties {
  // The least that a caller must be. Rights also checks whose job or allocation a request names.
  enum class Role {
    // Even a read-only certificate will do: the reply has nobody's arguments, variables or output.
    kReader,
    kUser,
    kAdministrator,
    kResourceManager,
  };

  // What the request does if the store cannot be written.
  enum class Effect {
    // The request changes nothing, or the controller can take the change back. It is refused.
    kRevocable,
    // The change cannot be taken back, so the reply waits until the store can be written.
    kIrrevocable,
    // Like kIrrevocable, but rankctld first makes a trial write, and refuses if that fails.
    kAfterTrialWrite,
  };

  // How rankd treats the request on its way to the controller.
  enum class Handling {
    kOrdinary,
    // The request overtakes its user's others, since it may stop the cause of a flood.
    kUrgent,
    // The client may keep its connection for as long as a job lasts.
    kLasting,
  };

  // Whether a rankrun without a cluster serves the request to rankctl.
  enum class Scope { kClusterOnly, kAnyRun };

  // This constructor makes a row with a missing column an error.
  constexpr RequestProperties(Role least_role, Effect its_effect, Handling its_handling,
                              Scope its_scope, wire::Reply::KindCase its_reply)
      : role(least_role),
        effect(its_effect),
        handling(its_handling),
        scope(its_scope),
        reply(its_reply) {}

  Role role;
  Effect effect;
  Handling handling;
  Scope scope;
  // The kind of the first reply, unless the request is refused.
  wire::Reply::KindCase reply;
};

RequestProperties properties_of(const wire::Request& request);

// Whether the reply answers a request that cannot be taken back. If the commit fails, such a reply
// waits for the next commit, because a refusal would be untrue.
bool confirms_an_effect(const wire::Reply& reply);

}  // namespace rankd
