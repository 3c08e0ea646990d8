#include "lib/service/daemon/issued_ids_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

IssuedIdsFile::IssuedIdsFile(const std::string& state_folder)
    : file_(open_file(state_folder + "/numbers", O_RDWR | O_CREAT).value_or(Fd())) {
  const std::string text = read_to_end(file_.get(), "", 1024).value_or("");
  const std::vector<std::string_view> words = split_words(text);
  // An earlier release wrote no cluster.
  if (words.size() != 3 && words.size() != 4) return;
  if (words.size() == 4) highest_.set_cluster(to_valid_utf8(words[3]));
  highest_.set_job(parse_number<uint64_t>(words[0]).value_or(0));
  highest_.set_allocation(parse_number<uint64_t>(words[1]).value_or(0));
  highest_.set_time_ns(parse_number<int64_t>(words[2]).value_or(0));
}

bool IssuedIdsFile::raise(const wire::IssuedIds& ids) {
  if (!ids.cluster().empty() && ids.cluster() != highest_.cluster()) {
    highest_ = ids;
  } else if (ids.job() <= highest_.job() && ids.allocation() <= highest_.allocation()) {
    return false;
  }
  highest_.set_job(std::max(ids.job(), highest_.job()));
  highest_.set_allocation(std::max(ids.allocation(), highest_.allocation()));
  highest_.set_time_ns(ids.time_ns());
  // The length never changes, so one write replaces it.
  const std::string text =
      fmt::format("{:20} {:20} {:20} {:64}\n", highest_.job(), highest_.allocation(),
                  highest_.time_ns(), highest_.cluster());
  std::ignore = pwrite(file_.get(), text.data(), text.size(), 0);
  return true;
}

}  // namespace rankd
