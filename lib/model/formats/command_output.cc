#include "lib/model/formats/command_output.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"

namespace rankd {

Result<std::string> command_output(std::string_view command) {
  const Environment environment = Environment::of_this_process();
  const std::vector<std::string_view> words = split_words(command);
  const std::string program(words.front());
  const Fd null = RANKD_TRY(open_file("/dev/null", O_RDONLY));
  FdPair output = RANKD_TRY(make_pipe());
  const Result<Child> child = spawn({.paths = helper_paths(program, environment),
                                     .argv = {words.begin(), words.end()},
                                     .environment = environment.entries(),
                                     .fds = {null.get(), output.write.get(), STDERR_FILENO},
                                     .group = SpawnRequest::Group::kOwnSession});
  output.write = Fd();
  std::string text = RANKD_TRY(read_to_end(output.read.get(), "the output of " + program));
  if (child) waitpid(child->pid, nullptr, 0);
  return text;
}

}  // namespace rankd
