#include "daemon/unwind/unwinder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/user.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

namespace rankd {
namespace {

// Gives libdw the registers in the order of the processor's DWARF numbers.
bool set_registers(Dwfl_Thread* thread, const std::string& bytes) {
#if defined(__x86_64__) || defined(__aarch64__)
  user_regs_struct from{};
  if (bytes.size() != sizeof(from)) return false;
  std::memcpy(&from, bytes.data(), sizeof(from));
#endif
#if defined(__x86_64__)
  const auto words = std::to_array<Dwarf_Word>(
      {from.rax, from.rdx, from.rcx, from.rbx, from.rsi, from.rdi, from.rbp, from.rsp, from.r8,
       from.r9, from.r10, from.r11, from.r12, from.r13, from.r14, from.r15, from.rip});
  return dwfl_thread_state_registers(thread, 0, words.size(), words.data());
#elif defined(__aarch64__)
  std::array<Dwarf_Word, 32> words{};
  std::memcpy(words.data(), from.regs, sizeof(from.regs));
  words.back() = from.sp;
  dwfl_thread_state_register_pc(thread, from.pc);
  return dwfl_thread_state_registers(thread, 0, words.size(), words.data());
#else
  std::ignore = std::tie(thread, bytes);
  return false;
#endif
}

int add_call(Dwfl_Frame* frame, void* context) {
  auto& calls = *static_cast<std::vector<Dwarf_Addr>*>(context);
  Dwarf_Addr address = 0;
  bool is_exact = false;
  if (!dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
  // A return address may already belong to the next line.
  calls.push_back(is_exact ? address : address - 1);
  return calls.size() < Unwinder::kMostCalls ? DWARF_CB_OK : DWARF_CB_ABORT;
}

}  // namespace

// Replaces libdw's own callback, which opens the process's memory (Yama may forbid that) and looks
// for files outside the process's container.
int Unwinder::open_module(Dwfl_Module* module, void** owner, const char* name, Dwarf_Addr start,
                          char** file, Elf** elf) {
  Unwinder& self = *static_cast<Unwinder*>(*owner);
  if (std::string_view(name).starts_with("[vdso")) {
    Dwarf_Addr end = 0;
    dwfl_module_info(module, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
    std::string& image = self.vdso_;
    image.resize(end - start);
    if (pread(self.process_.memory_fd(), image.data(), image.size(), static_cast<off_t>(start)) > 0)
      *elf = elf_memory(image.data(), image.size());
    return -1;
  }
  // /proc/PID/exe leads to the running program even if the file has been rebuilt since.
  const std::string program = fmt::format("/proc/{}/exe", self.process_.pid());
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(program, error) == name
                               ? program
                               : fmt::format("/proc/{}/root{}", self.process_.pid(), name);
  if (!std::filesystem::is_regular_file(path, error)) return -1;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd >= 0) *file = strdup(name);
  return fd;
}

Unwinder::Unwinder(const wire::UnwindRequest::Process& process) : process_(process) {
  static constexpr Dwfl_Callbacks kFiles{.find_elf = open_module,
                                         .find_debuginfo = dwfl_standard_find_debuginfo};
  static constexpr Dwfl_Thread_Callbacks kThreads{
      .next_thread = [](Dwfl*, void*, void**) { return 0; },
      .get_thread =
          [](Dwfl*, pid_t, void* self, void** for_thread) {
            *for_thread = self;
            return true;
          },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* self) {
            return pread(static_cast<Unwinder*>(self)->process_.memory_fd(), word, sizeof(*word),
                         static_cast<off_t>(address)) == sizeof(*word);
          },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* self) {
            return set_registers(thread, static_cast<Unwinder*>(self)->thread_->registers());
          }};
  const auto adopt = [](Dwfl_Module* module, void** owner, const char* path, Dwarf_Addr,
                        void* self) -> int {
    *owner = self;
    static_cast<Unwinder*>(self)->modules_.emplace(path, module);
    return DWARF_CB_OK;
  };
  // After a failure here, unwind() finds no frames.
  const auto pid = static_cast<pid_t>(process.pid());
  dwfl_.reset(dwfl_begin(&kFiles));
  dwfl_linux_proc_report(dwfl_.get(), pid);
  dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  dwfl_getmodules(dwfl_.get(), adopt, this, 0);
  dwfl_attach_state(dwfl_.get(), nullptr, pid, &kThreads, this);
}

std::vector<Dwarf_Addr> Unwinder::unwind(const wire::UnwindRequest::Thread& thread) {
  thread_ = &thread;
  std::vector<Dwarf_Addr> calls;
  dwfl_getthread_frames(dwfl_.get(), static_cast<pid_t>(thread.tid()), add_call, &calls);
  return calls;
}

}  // namespace rankd
