// Some starters copy their own variables to the other host. The daemon there must tell those copies
// from what the starter has said of that host, which is what its ranks begin with.
#pragma once

#include <string>

#include "lib/base/os/environment.h"

namespace rankd {

// For a starter's environment: adds a variable that names all the others.
void list_forwarded_variables(Environment& environment);

// For the started daemon's environment: gives the value for kStarterVariables.
std::string starter_variable_names(Environment environment);

}  // namespace rankd
