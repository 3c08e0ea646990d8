// A build tool that writes one of the pages which are made from the option table.
#include <cstdio>
#include <string_view>

#include "lib/base/os/files.h"
#include "lib/cli/options/help.h"

namespace rankd {
namespace {

Result<> write_page(std::string_view kind, const std::string& path) {
  if (kind == "man") return write_file(path, manual_page());
  if (kind == "bash") return write_file(path, bash_completion());
  if (kind == "markdown") return write_file(path, options_page());
  return fail("usage: write_manual man|bash|markdown FILE");
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const auto written = argc == 3 ? rankd::write_page(argv[1], argv[2]) : rankd::write_page("", "");
  if (!written) fmt::print(stderr, "{}\n", written.error().message);
  return written ? 0 : 1;
}
