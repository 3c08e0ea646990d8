#include "lib/service/daemon/mark_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

MarkFile::MarkFile(const std::string& state_folder)
    : file_(open_file(state_folder + "/numbers", O_RDWR | O_CREAT).value_or(Fd())) {
  const std::string text = read_to_end(file_.get(), "", 1024).value_or("");
  const std::vector<std::string_view> words = split_words(text);
  // An earlier release wrote no cluster.
  if (words.size() != 3 && words.size() != 4) return;
  if (words.size() == 4) mark_.set_cluster(to_valid_utf8(words[3]));
  mark_.set_job(parse_number<uint64_t>(words[0]).value_or(0));
  mark_.set_allocation(parse_number<uint64_t>(words[1]).value_or(0));
  mark_.set_time_ns(parse_number<int64_t>(words[2]).value_or(0));
}

bool MarkFile::raise(const wire::NumberMark& mark) {
  if (!mark.cluster().empty() && mark.cluster() != mark_.cluster()) {
    mark_ = mark;
  } else if (mark.job() <= mark_.job() && mark.allocation() <= mark_.allocation()) {
    return false;
  }
  mark_.set_job(std::max(mark.job(), mark_.job()));
  mark_.set_allocation(std::max(mark.allocation(), mark_.allocation()));
  mark_.set_time_ns(mark.time_ns());
  // The length never changes, so one write replaces it.
  const std::string text = fmt::format("{:20} {:20} {:20} {:64}\n", mark_.job(), mark_.allocation(),
                                       mark_.time_ns(), mark_.cluster());
  std::ignore = pwrite(file_.get(), text.data(), text.size(), 0);
  return true;
}

}  // namespace rankd
