#pragma once

#include <functional>
#include <string_view>

namespace rankd {

// Takes a long text in pieces, each of which lasts only for the call. A sink that can fail keeps
// the failure for its owner.
using TextSink = std::function<void(std::string_view piece)>;

}  // namespace rankd
