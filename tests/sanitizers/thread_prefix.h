// Comes before every C++ file of a ThreadSanitizer build. Protobuf's headers add members to a map
// field when they see the sanitizer, and the installed library was built without those. The
// standard library must still see it, and has once its first header is read.
#pragma once

#include <version>

#undef __SANITIZE_THREAD__
