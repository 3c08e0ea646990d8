#pragma once

#include <functional>
#include <string_view>

namespace rankd {

// Receives a long text in pieces, each of which is valid only during the call. A sink cannot return
// an error, so one that can fail must store the failure for its owner.
using TextSink = std::function<void(std::string_view piece)>;

}  // namespace rankd
