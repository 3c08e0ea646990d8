#pragma once

namespace rankd {

// How often a node pings on a quiet link, in the time that the controller allows it to be silent.
// With fewer, an outage of two thirds of that time could leave too little to connect again.
inline constexpr int kPingsPerLimit = 5;

}  // namespace rankd
