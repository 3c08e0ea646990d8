#include "daemon/unwind/folding.h"

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr int kOuterFramesKept = 32;
constexpr int kInnerFramesKept = 64;

bool is_in_library(const CodePlace* place, std::string_view start_of_name) {
  const std::string_view path = place->frame.module();
  return path.substr(path.rfind('/') + 1).starts_with(start_of_name);
}

bool is_in_libc(const CodePlace* place) {
  return is_in_library(place, "libc.so") || is_in_library(place, "libc-") ||
         is_in_library(place, "libpthread");
}

// Checks the function's name too, because the MPI library may be linked statically.
bool is_in_mpi(const CodePlace* place) {
  const std::string& name = place->frame.function();
  return is_in_library(place, "libmpi") || name.starts_with("MPI_") || name.starts_with("PMPI_");
}

// MPI_Send for PMPI_Send, and for Fortran's pmpi_send_, mpi_send_f08_ and ompi_send_f.
v1::Frame as_mpi_call(v1::Frame frame) {
  frame.clear_offset();
  std::string name = frame.function();
  // Open MPI's MPI_Finalize ends by jumping to ompi_mpi_finalize, and leaves no frame of its own.
  if (name.starts_with("ompi_mpi_")) name.erase(0, name.find('_') + 1);
  if (name.starts_with("PMPI_") || name.starts_with("pmpi_") || name.starts_with("ompi_"))
    name.erase(0, 1);
  if (!name.starts_with("MPI_") && !name.starts_with("mpi_")) return frame;
  name.erase(name.find_last_not_of('_') + 1);
  for (const std::string_view binding : {"_f", "_f08", "_f08ts"}) {
    if (name.ends_with(binding)) name.resize(name.size() - binding.size());
  }
  std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
  for (size_t at = 0; at < std::min<size_t>(name.size(), 5); ++at)
    name[at] = static_cast<char>(std::toupper(name[at]));
  frame.set_function(name);
  return frame;
}

void drop_start_up(std::vector<CodePlace*>& calls) {
  auto first = std::ranges::find_if(
      calls, [](const CodePlace* place) { return place->frame.function() == "main"; });
  if (first == calls.end()) first = std::ranges::find_if_not(calls, is_in_libc);
  if (first != calls.end()) calls.erase(calls.begin(), first);
}

// Leaves the native calls that the innermost Python frame has made, outside the interpreter. Of a
// binding such as mpi4py, only the call of MPI is left.
void drop_interpreter(const PythonCalls& python, std::vector<CodePlace*>& calls) {
  const auto is_interpreter = [&](const CodePlace* place) {
    return place->frame.module() == python.interpreter || is_in_library(place, "python");
  };
  auto inner = std::ranges::find_if(calls.rbegin(), calls.rend(), [](const CodePlace* place) {
    return place->frame.function().starts_with("_PyEval_EvalFrame");
  });
  if (inner == calls.rend()) inner = std::find_if(calls.rbegin(), calls.rend(), is_interpreter);
  // A thread that a library has started knows nothing of Python.
  if (inner == calls.rend()) return;
  const bool is_last_word = python.frames.empty() && inner == calls.rbegin();
  calls.erase(calls.begin(), is_last_word ? calls.end() - 1 : inner.base());
  if (!is_last_word) std::erase_if(calls, is_interpreter);
  if (const auto mpi = std::ranges::find_if(calls, is_in_mpi); mpi != calls.end())
    calls.erase(calls.begin(), mpi);
}

void shorten(v1::Stack& stack, bool lacks_outer_end) {
  const int kept_outside = lacks_outer_end ? 0 : kOuterFramesKept;
  const int surplus = stack.frames_size() - kept_outside - kInnerFramesKept;
  if (surplus < 2) return;
  stack.mutable_frames()->DeleteSubrange(kept_outside, surplus - 1);
  (*stack.mutable_frames(kept_outside) = v1::Frame()).set_function("...");
}

}  // namespace

v1::Stack describe_stack(std::vector<CodePlace*> calls, const PythonCalls& python, bool all_frames,
                         Detail detail) {
  bool lacks_outer_end = calls.size() == Unwinder::kMostCalls;
  v1::Stack stack;
  if (!all_frames) drop_start_up(calls);
  if (!python.obstacle.empty()) {
    stack.add_frames()->set_function(
        to_valid_utf8(fmt::format("(no Python frames: {})", python.obstacle)));
  } else if (!all_frames && !python.interpreter.empty()) {
    drop_interpreter(python, calls);
    stack.mutable_frames()->Add(python.frames.begin(), python.frames.end());
    if (!python.frames.empty()) lacks_outer_end = python.frames.size() == Unwinder::kMostCalls;
  }
  for (auto call = calls.begin(); call != calls.end();) {
    CodePlace& place = **call++;
    if (!all_frames && is_in_mpi(&place)) {
      *stack.add_frames() = as_mpi_call(place.frame);
      // The library may have called the program back, as for a reduction.
      const std::string& program = calls.front()->frame.module();
      call = std::find_if(call, calls.end(), [&](const CodePlace* inner) {
        return inner->frame.module() == program && program != place.frame.module();
      });
    } else if (detail == Detail::kSymbols || (!all_frames && is_in_libc(&place))) {
      *stack.add_frames() = place.frame;
    } else {
      for (const v1::Frame& frame : frames_in_source(place)) *stack.add_frames() = frame;
    }
  }
  shorten(stack, lacks_outer_end);
  return stack;
}

}  // namespace rankd
