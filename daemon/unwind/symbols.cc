#include "daemon/unwind/symbols.h"

#include <cxxabi.h>
#include <dwarf.h>

#include <algorithm>
#include <span>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr size_t kLongestName = 400;

template <typename T>
using Malloced = std::unique_ptr<T, decltype(&free)>;

std::string demangle(std::string_view symbol) {
  // Drop the symbol's version, and a compiler's suffix for a clone, such as ".constprop.0".
  std::string name(symbol.substr(0, symbol.find_first_of("@.", 1)));
  if (name.starts_with("_Z")) {
    const Malloced<char> plain(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), free);
    if (plain) name = plain.get();
  } else if (const size_t gnu = name.find("_MOD_"); name.starts_with("__") && gnu != name.npos) {
    name = name.substr(2, gnu - 2) + "::" + name.substr(gnu + 5);
  } else if (const size_t intel = name.find("_mp_"); name.ends_with('_') && intel != name.npos) {
    name = name.substr(0, intel) + "::" + name.substr(intel + 4, name.size() - intel - 5);
  }
  return to_valid_utf8(name.substr(0, kLongestName));
}

const char* text_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

std::string name_in_source(Dwarf_Die& function) {
  const char* name = text_of(function, DW_AT_linkage_name);
  // A Fortran linkage name is only the source name with an underscore, unless the function is in a
  // module.
  if (name == nullptr || name[0] != '_') name = text_of(function, DW_AT_name);
  return name == nullptr ? "" : demangle(name);
}

void set_location(v1::Frame& frame, const char* file, Dwarf_Word line) {
  frame.set_file(file == nullptr ? "" : to_valid_utf8(file));
  frame.set_line(line);
}

// Returns the frames of the calls inlined at `place`, innermost first. `frame` has the symbol, and
// the address's own file and line.
std::vector<v1::Frame> expand_inlined_calls(const CodePlace& place, v1::Frame frame) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = dwfl_module_addrdie(place.module, place.address, &bias);
  Dwarf_Die* found = nullptr;
  if (unit == nullptr || dwarf_getscopes(unit, place.address - bias, &found) <= 0) return {frame};
  const Malloced<Dwarf_Die> lexical(found, free);
  // dwarf_getscopes() leads to where an inlined function is defined, and dwarf_getscopes_die() to
  // where it is called.
  const int count = dwarf_getscopes_die(lexical.get(), &found);
  if (count <= 0) return {frame};
  const Malloced<Dwarf_Die> callers(found, free);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(unit, &files, nullptr);

  std::vector<v1::Frame> frames;
  for (Dwarf_Die& scope : std::span(callers.get(), count)) {
    if (dwarf_tag(&scope) == DW_TAG_subprogram) {
      const bool is_better = frame.function().empty() || frame.function().ends_with('_');
      if (const std::string name = name_in_source(scope); is_better && !name.empty())
        frame.set_function(name);
      break;
    }
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    frames.emplace_back(frame).set_function(name_in_source(scope));
    set_location(frame, dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr),
                 number_of(scope, DW_AT_call_line));
  }
  frames.push_back(std::move(frame));
  return frames;
}

}  // namespace

CodePlace& Symbols::find(const std::shared_ptr<Unwinder>& process, Dwarf_Addr address) {
  Dwfl_Module* module = process->module_at(address);
  if (module == nullptr) return nowhere_;
  Dwarf_Addr start = 0;
  std::string path =
      dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  // libdw adds the pid to this name.
  if (path.starts_with("[vdso")) path = "[vdso]";
  File& file = files_.try_emplace(path, process, module, start).first->second;
  const auto [entry, is_new] = file.places.try_emplace(address - start);
  CodePlace& place = entry->second;
  if (!is_new) return place;
  place.module = file.module;
  place.address = file.start + entry->first;
  place.frame.set_module(to_valid_utf8(path));
  if (const char* symbol = dwfl_module_addrname(place.module, place.address)) {
    place.frame.set_function(demangle(symbol));
  } else {
    place.frame.set_offset(entry->first);
  }
  return place;
}

const std::vector<v1::Frame>& frames_in_source(CodePlace& place) {
  if (place.in_source) return *place.in_source;
  Dwfl_Line* line = dwfl_module_getsrc(place.module, place.address);
  if (line == nullptr) return place.in_source.emplace(1, place.frame);
  int number = 0;
  const char* file = dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr);
  v1::Frame frame = place.frame;
  set_location(frame, file, number);
  place.in_source = expand_inlined_calls(place, std::move(frame));
  std::ranges::reverse(*place.in_source);
  return *place.in_source;
}

}  // namespace rankd
