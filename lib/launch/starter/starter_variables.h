// Some starters copy their caller's variables to the other host, and some set variables that
// describe that host, such as CUDA_VISIBLE_DEVICES. Ranks begin with the second kind only, so the
// daemon on the other host must tell the two kinds apart.
#pragma once

#include <string>

#include "lib/base/os/environment.h"

namespace rankd {

// For a starter's environment: adds a variable that names all the others.
void list_forwarded_variables(Environment& environment);

// For the started daemon's environment: gives the value for kStarterVariables.
std::string starter_variable_names(Environment environment);

}  // namespace rankd
