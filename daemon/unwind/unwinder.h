#pragma once

#include <elfutils/libdwfl.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "rankd/wire/inspection.pb.h"

namespace rankd {

// Unwinds the stacks of one stopped process with libdw. The shepherd is the tracer, and passes in
// the registers and a descriptor of the process's memory. The request must outlive the unwinder.
class Unwinder {
 public:
  // The depth at which unwinding stops, which matters after an endless recursion.
  static constexpr size_t kMostCalls = 2048;

  explicit Unwinder(const wire::UnwindRequest::Process& process);
  Unwinder(const Unwinder&) = delete;

  // An address within each call, innermost first. Empty if nothing can be read.
  std::vector<Dwarf_Addr> unwind(const wire::UnwindRequest::Thread& thread);
  // The file that holds the address, or null for code that is in no file. The module lives as long
  // as this object.
  Dwfl_Module* module_at(Dwarf_Addr address) const { return dwfl_addrmodule(dwfl_.get(), address); }
  // The process's files, by their paths.
  const std::map<std::string, Dwfl_Module*>& modules() const { return modules_; }

 private:
  static int open_module(Dwfl_Module* module, void** owner, const char* name, Dwarf_Addr start,
                         char** file, Elf** elf);

  const wire::UnwindRequest::Process& process_;
  const wire::UnwindRequest::Thread* thread_ = nullptr;
  std::string vdso_;
  std::map<std::string, Dwfl_Module*> modules_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_{nullptr, dwfl_end};
};

}  // namespace rankd
