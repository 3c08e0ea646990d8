#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/unwind/unwinder.h"

namespace rankd {

// One address in a program or a library.
struct CodePlace {
  // The frame as the symbol table alone describes it.
  v1::Frame frame;
  Dwfl_Module* module = nullptr;
  Dwarf_Addr address = 0;
  std::optional<std::vector<v1::Frame>> in_source;
};

// Resolves addresses to symbols, and caches the results. Ranks mostly run the same code, so each
// file is read through only one process, and each address in the file is looked up once.
class Symbols {
 public:
  // The returned place lives as long as this object, which keeps a reference to `process` if it
  // needs one.
  CodePlace& find(const std::shared_ptr<Unwinder>& process, Dwarf_Addr address);

 private:
  struct File {
    std::shared_ptr<Unwinder> owner;
    Dwfl_Module* module = nullptr;
    Dwarf_Addr start = 0;
    // The places that have been resolved, by their offset in the file.
    std::map<Dwarf_Addr, CodePlace> places;
  };

  std::map<std::string, File> files_;
  CodePlace nowhere_;
};

// Returns a frame with the place's file and line, followed by a frame for each function that the
// compiler inlined there. This reads debug information, which can be slow. Without debug
// information, returns only the place's own frame.
const std::vector<v1::Frame>& frames_in_source(CodePlace& place);

}  // namespace rankd
