#include "lib/shepherd/wireup/spawn_request.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/model/formats/host_file.h"
#include "lib/model/formats/layout_words.h"

namespace rankd {
namespace {

void add_listed_hosts(uint32_t size, std::string_view hosts, v1::App& app) {
  const std::vector<std::string_view> entries = split(hosts, ',');
  const uint32_t share = (size + entries.size() - 1) / entries.size();
  for (const std::string_view entry : entries) {
    const std::vector<std::string_view> parts = split(entry, ':');
    v1::Host& host = *app.mutable_placement()->add_hosts();
    host.set_name(to_valid_utf8(trim(parts.front())));
    host.set_slots(parts.size() > 1 ? parse_number<uint32_t>(parts[1]).value_or(share) : share);
  }
}

Result<> add_hosts_of_file(const std::string& path, v1::App& app) {
  for (v1::Host& host : RANKD_TRY(parse_host_file(RANKD_TRY(TextFile::read(path)))).hosts) {
    *app.mutable_placement()->add_hosts() = std::move(host);
  }
  return {};
}

Result<> read_layout(const SpawnDirectives& directives, v1::Layout& layout) {
  if (!directives.map_by.empty() &&
      RANKD_TRY(within("map_by", parse_map_by(directives.map_by, layout))).is_rankfile) {
    return fail("map_by: a spawned job cannot have a rankfile");
  }
  if (!directives.ppr.empty())
    RANKD_TRY(within("ppr", parse_map_by("ppr:" + directives.ppr, layout)));
  if (!directives.rank_by.empty())
    RANKD_TRY(within("rank_by", parse_rank_by(directives.rank_by, layout)));
  if (!directives.bind_to.empty())
    RANKD_TRY(within("bind_to", parse_bind_to(directives.bind_to, layout)));
  return {};
}

// Each entry is A, A:B or A:B:STEP, where the step may be negative.
Result<uint32_t> choose_soft_size(std::string_view sizes, int64_t most) {
  int64_t best = 0;
  for (const std::string_view entry : split(sizes, ',')) {
    std::vector<int64_t> numbers;
    for (const std::string_view part : split(entry, ':')) {
      const std::optional<int> number = parse_number<int>(trim(part));
      if (!number || numbers.size() == 3 || (numbers.size() == 2 && *number == 0))
        return fail("\"{:.40}\" is not A, A:B or A:B:STEP", entry);
      numbers.push_back(*number);
    }
    const int64_t first = numbers.front();
    const int64_t last = numbers.size() > 1 ? numbers[1] : first;
    const int64_t step = numbers.size() > 2 ? std::abs(numbers[2]) : 1;
    const int64_t top = std::min(most, std::max(first, last));
    const int64_t size = top - ((top - first) % step + step) % step;
    if (size >= std::min(first, last)) best = std::max(best, size);
  }
  if (best == 0) return fail("it allows no size from 1 to {}", most);
  return best;
}

// A program that is in none of the folders is still looked for on the ranks' own PATH.
void search_path(std::string_view folders, v1::App& app) {
  if (folders.empty() || app.argv(0).contains('/')) return;
  for (const std::string_view folder : split(folders, ':')) {
    const std::string path = fmt::format("{}/{}", folder, app.argv(0));
    const std::string from_here =
        path.starts_with('/') || app.directory().empty() ? path : app.directory() + "/" + path;
    if (folder.empty() || access(from_here.c_str(), X_OK) != 0) continue;
    app.set_argv(0, path);
    return;
  }
}

}  // namespace

Result<> apply_spawn_directives(uint32_t size, const SpawnDirectives& directives, v1::App& app) {
  if (!directives.soft.empty())
    size = RANKD_TRY(within("soft", choose_soft_size(directives.soft, size)));
  app.mutable_placement()->set_size(size);
  if (!directives.hosts.empty()) {
    add_listed_hosts(size, directives.hosts, app);
  } else if (const std::string& file = directives.host_file; !file.empty()) {
    const bool is_relative = !file.starts_with('/') && !app.directory().empty();
    RANKD_TRY(within("hostfile",
                     add_hosts_of_file(is_relative ? app.directory() + "/" + file : file, app)));
  }
  v1::Layout layout;
  RANKD_TRY(read_layout(directives, layout));
  if (layout.ByteSizeLong() > 0) *app.mutable_placement()->mutable_layout() = std::move(layout);
  if (const std::string& wanted = directives.directory; !wanted.empty()) {
    app.set_directory(wanted.starts_with('/') || app.directory().empty()
                          ? wanted
                          : app.directory() + "/" + wanted);
  }
  search_path(directives.path, app);
  return {};
}

}  // namespace rankd
