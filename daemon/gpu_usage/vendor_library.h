#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// A vendor's shared library. It is loaded at run time, so the build needs nothing of the vendor's,
// and it stays loaded until the process exits.
class VendorLibrary {
 public:
  // `name` is for messages.
  explicit VendorLibrary(std::string_view name) : name_(name) {}

  // Loads the first of the files that can be loaded. A failure is that of the first file.
  Result<> load(std::initializer_list<const char*> files) {
    std::string first_failure;
    for (const char* file : files) {
      handle_ = dlopen(file, RTLD_NOW);
      if (handle_ != nullptr) return {};
      if (first_failure.empty()) first_failure = dlerror();
    }
    return fail("cannot load {}: {}", name_, first_failure);
  }

  template <typename Function>
  Result<> find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) return fail("this release of {} has no {}", name_, symbol);
    return {};
  }

 private:
  std::string_view name_;
  void* handle_ = nullptr;
};

}  // namespace rankd
