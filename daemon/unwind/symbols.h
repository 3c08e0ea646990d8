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
  // What the symbol table says of it.
  v1::Frame frame;
  Dwfl_Module* module = nullptr;
  Dwarf_Addr address = 0;
  std::optional<std::vector<v1::Frame>> in_source;
};

// Names addresses. Ranks mostly run the same code, so each file is read for one process alone, and
// each address in it is looked up once.
class Symbols {
 public:
  // The place lasts as long as this object, which keeps the unwinder if it needs to.
  CodePlace& find(const std::shared_ptr<Unwinder>& process, Dwarf_Addr address);

 private:
  struct File {
    std::shared_ptr<Unwinder> owner;
    Dwfl_Module* module = nullptr;
    Dwarf_Addr start = 0;
    // By their offsets.
    std::map<Dwarf_Addr, CodePlace> places;
  };

  std::map<std::string, File> files_;
  CodePlace nowhere_;
};

// The place with its file and line, and then each function that the compiler has inlined there. It
// reads debug information, which can be slow. Without any, it gives the place's one frame.
const std::vector<v1::Frame>& frames_in_source(CodePlace& place);

}  // namespace rankd
