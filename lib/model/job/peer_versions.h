// Which other builds this one works with. The oldest is release 0.1.0 as of commit e226cf1, so that
// jobs run through an upgrade from it. Anything older is refused, and the refusal names the peer.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Grows whenever a job can ask for something that an older daemon would silently ignore. Nodes
// send the number in their Hello, and the controller in Attached. Commit e226cf1 has revision 1.
inline constexpr uint32_t kProtocolRevision = 4;

// Fails if the node's rankd is too old to join, or speaks another protocol.
Result<> check_node_version(const wire::Hello& hello);
// Fails if the controller that has answered is too old for rankrun, or for this job.
Result<> check_controller_version(const wire::Attached& attached, const v1::JobSpec& spec);
// A shepherd sends no version. These fail if the launch in its job's folder, or its request for an
// answer, shows that the shepherd is too old.
Result<> check_shepherd_version(const wire::Launch& launch);
Result<> check_shepherd_version(const wire::RankRequest& request);

// Whether the job asks for something that the daemons of commit e226cf1 would silently ignore.
bool needs_current_daemons(const v1::JobSpec& spec);
// Fails with too_old_for_this() if the node cannot run such a job.
Result<> check_is_current(const wire::NodeDescription& node);
Failure too_old_for_this(std::string_view node);

}  // namespace rankd
