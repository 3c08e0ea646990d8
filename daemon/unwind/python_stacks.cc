#include "daemon/unwind/python_stacks.h"

#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "daemon/unwind/python_lines.h"
#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr size_t kMostInterpreters = 64;
constexpr size_t kMostThreadStates = 4096;
constexpr uint64_t kLongestString = 400;
constexpr uint64_t kLargestLineTable = 1 << 20;
// These are the same in every release.
constexpr uint64_t kObjectSize = 16;
constexpr uint64_t kBytesData = 32;
constexpr uint64_t kStringState = 32;

// What a file's symbols say of an interpreter in it.
struct PythonSymbols {
  uint64_t runtime = 0;
  // From 3.11.
  uint64_t version = 0;
};

PythonSymbols find_symbols(Dwfl_Module* module) {
  PythonSymbols found;
  const int count = dwfl_module_getsymtab(module);
  for (int index = 0; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
    if (std::strcmp(name, "_PyRuntime") == 0) found.runtime = address;
    if (std::strcmp(name, "Py_Version") == 0) found.version = address;
  }
  return found;
}

// Takes a name such as python3.9 or libpython3.10.so.1.0.
std::optional<uint32_t> minor_in_name(std::string_view path) {
  constexpr std::string_view kStem = "python3.";
  const size_t stem = path.find(kStem, path.rfind('/') + 1);
  if (stem == std::string_view::npos) return std::nullopt;
  const std::string_view rest = path.substr(stem + kStem.size());
  return parse_number<uint32_t>(rest.substr(0, rest.find_first_not_of("0123456789")));
}

// A pthread_t is the address in the thread pointer. Unlike the kernel's id of the thread, it is the
// same inside a container and outside. Only x86-64 has it among the general registers.
uint64_t pthread_of(const wire::UnwindRequest::Thread& thread) {
#if defined(__x86_64__)
  user_regs_struct registers{};
  std::memcpy(&registers, thread.registers().data(),
              std::min(sizeof(registers), thread.registers().size()));
  return registers.fs_base;
#else
  std::ignore = thread;
  return 0;
#endif
}

}  // namespace

PythonStacks::PythonStacks(const wire::UnwindRequest::Process& process, const Unwinder& unwinder)
    : memory_fd_(process.memory_fd()) {
  for (const auto& [path, module] : unwinder.modules()) {
    // Reading every library's symbols would take seconds in a process that has loaded PyTorch.
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    if (!name.starts_with("python") && !name.starts_with("libpython")) continue;
    const PythonSymbols symbols = find_symbols(module);
    if (symbols.runtime == 0) continue;
    interpreter_ = path;
    runtime_ = symbols.runtime;
    const std::optional<uint32_t> minor = symbols.version != 0
                                              ? number_at<uint32_t>(symbols.version) >> 16 & 255
                                              : minor_in_name(path);
    layout_ =
        minor ? find_python_layout(*minor, [&](uint64_t at) { return number_at(runtime_ + at); })
              : fail("the name {} does not tell its release of CPython", name);
    // An extension may have brought a second, idle copy of the interpreter.
    if (!layout_ || number_at(runtime_ + layout_->runtime_interpreters) != 0) return;
  }
}

std::string PythonStacks::bytes_at(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  std::ignore = pread(memory_fd_, bytes.data(), size, static_cast<off_t>(address));
  return bytes;
}

template <typename Number>
Number PythonStacks::number_at(uint64_t address) const {
  Number number = 0;
  std::ignore = pread(memory_fd_, &number, sizeof(number), static_cast<off_t>(address));
  return number;
}

uint64_t PythonStacks::find_thread_state(const wire::UnwindRequest::Thread& thread) const {
  const PythonLayout& at = *layout_;
  const uint64_t pthread = pthread_of(thread);
  uint64_t interpreter = number_at(runtime_ + at.runtime_interpreters);
  for (size_t count = 0; interpreter != 0 && count < kMostInterpreters; ++count) {
    uint64_t state = number_at(interpreter + at.interpreter_threads);
    for (size_t states = 0; state != 0 && states < kMostThreadStates; ++states) {
      const bool is_its = pthread != 0 ? number_at(state + at.thread_id) == pthread
                                       : at.thread_native_id != 0 &&
                                             number_at(state + at.thread_native_id) == thread.tid();
      if (is_its) return state;
      state = number_at(state + at.thread_next);
    }
    interpreter = number_at(interpreter + at.interpreter_next);
  }
  return 0;
}

// A string has 1, 2 or 4 bytes for each character, and they follow its header.
std::string PythonStacks::read_string(uint64_t object) const {
  const auto state = number_at<uint8_t>(object + kStringState);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 32) != 0;
  const bool is_ascii = (state & 64) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) return {};
  const uint64_t header = layout_->minor < 12 ? (is_ascii ? 48 : 72) : (is_ascii ? 40 : 56);
  const uint64_t length = std::min(number_at(object + kObjectSize), kLongestString);
  const std::string bytes = bytes_at(object + header, length * width);
  std::u16string units;
  for (size_t index = 0; index < length; ++index) {
    uint32_t code = 0;
    std::memcpy(&code, &bytes[index * width], width);
    if (code > 0xffff) {
      units += static_cast<char16_t>(0xd800 + ((code - 0x10000) >> 10 & 0x3ff));
      units += static_cast<char16_t>(0xdc00 + (code & 0x3ff));
    } else {
      // Python keeps a file name's undecodable bytes as lone surrogates.
      units += code >= 0xd800 && code < 0xe000 ? u'\ufffd' : static_cast<char16_t>(code);
    }
  }
  return utf16_to_utf8(units).value_or("");
}

// Gives nothing for a frame that the interpreter has put in for its own use.
std::optional<v1::Frame> PythonStacks::read_frame(uint64_t frame) const {
  constexpr uint8_t kFirstInternalOwner = 3;
  // 3.14 keeps flags in the pointer's lowest bits.
  constexpr uint64_t kTagBits = 3;
  const PythonLayout& at = *layout_;
  if (at.minor >= 12 && number_at<uint8_t>(frame + at.frame_owner) >= kFirstInternalOwner)
    return std::nullopt;
  const uint64_t code = number_at(frame + at.frame_code) & ~kTagBits;
  int64_t offset = 0;
  if (at.minor >= 11) {
    offset =
        static_cast<int64_t>(number_at(frame + at.frame_instruction) - code - at.code_instructions);
  } else {
    offset = int64_t{number_at<int32_t>(frame + at.frame_instruction)} * (at.minor == 10 ? 2 : 1);
  }
  const uint64_t table = number_at(code + at.code_line_table);
  const std::string lines =
      bytes_at(table + kBytesData, std::min(number_at(table + kObjectSize), kLargestLineTable));
  v1::Frame call;
  call.set_function(read_string(number_at(code + at.code_name)));
  call.set_file(read_string(number_at(code + at.code_file)));
  call.set_line(
      find_python_line(at.minor, lines, number_at<int32_t>(code + at.code_first_line), offset));
  return call;
}

PythonCalls PythonStacks::calls_of(const wire::UnwindRequest::Thread& thread) const {
  PythonCalls calls{.interpreter = interpreter_};
  if (!layout_) calls.obstacle = layout_.error().message;
  const uint64_t state = runtime_ != 0 && layout_ ? find_thread_state(thread) : 0;
  if (state == 0) return calls;
  uint64_t frame = number_at(state + layout_->thread_frame);
  if (layout_->cframe_frame) frame = number_at(frame + *layout_->cframe_frame);
  for (size_t count = 0; frame != 0 && count < Unwinder::kMostCalls; ++count) {
    if (std::optional<v1::Frame> call = read_frame(frame)) calls.frames.push_back(*std::move(call));
    frame = number_at(frame + layout_->frame_previous);
  }
  std::ranges::reverse(calls.frames);
  return calls;
}

}  // namespace rankd
