// The launchers that rankrun stands in for when it is called through one of the drop-in folders.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/os/environment.h"

namespace rankd {

enum class StandIn { kNone, kOpenMpi, kMpich, kIntel, kPals };

// `path` is what was executed. Follows its symbolic links, one by one, to a link in a folder such
// as drop-in/openmpi.
StandIn find_stand_in(const std::string& path);

// The answer to --version, with the words by which tools know that launcher.
std::string version_text(StandIn stand_in, std::string_view program);

// The variables that decide anything for that launcher: it is deaf to those of the others.
Environment variables_heard_by(StandIn stand_in, Environment variables);

}  // namespace rankd
