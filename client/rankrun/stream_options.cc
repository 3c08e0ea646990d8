#include "client/rankrun/stream_options.h"

#include "client/rankrun/program_list.h"
#include "lib/base/text.h"
#include "lib/report/output_pattern.h"

namespace rankd {
namespace {

// Takes a qualifier such as ":nocopy" out of `text`, and says whether it was there.
bool take_qualifier(std::string& text, std::string_view qualifier) {
  const size_t at = to_lower(text).find(qualifier);
  if (at != std::string::npos) text.erase(at, qualifier.size());
  return at != std::string::npos;
}

Result<> write_to_directory(std::string_view path, Invocation& run) {
  if (path.empty()) return fail("the path is empty");
  run.spec.mutable_streams()->set_output_directory(std::string(path));
  return {};
}

// Open MPI's DIR/1/rank.N/stdout, or with `flat` its FILE.1.N.out. The 1 is its job's number.
Result<> write_as_open_mpi(std::string path, bool flat, Invocation& run) {
  OutputFileRequest& files = run.files;
  files.made_in_advance = true;
  files.also_forwarded = !take_qualifier(path, ":nocopy");
  const bool has_job = !take_qualifier(path, ":nojobid");
  take_qualifier(path, ":raw");
  if (path.empty()) return fail("the path is empty");
  const std::string start = literal_pattern(path) + (has_job ? (flat ? ".1" : "/1") : "");
  files.stdout_pattern = start + (flat ? ".%R.out" : "/rank.%R/stdout");
  files.stderr_pattern = start + (flat ? ".%R.err" : "/rank.%R/stderr");
  return {};
}

Result<> write_to_open_mpi_directory(std::string_view path, Invocation& run) {
  if (run.stand_in != StandIn::kOpenMpi) return write_to_directory(path, run);
  return write_as_open_mpi(std::string(path), false, run);
}

Result<> apply_output(std::string_view list, Invocation& run) {
  for (const std::string_view item : split(list, ',')) {
    std::string word = to_lower(item);
    take_qualifier(word, ":raw");
    const std::string_view value = item.substr(item.find('=') + 1);
    if (word == "tag" || word == "tag-detailed" || word == "tag-fullname" || word == "rank") {
      run.lines.tag = TagStyle::kOpenMpi;
    } else if (word == "timestamp") {
      run.lines.timestamp = true;
    } else if (word == "merge" || word == "merge-stderr-to-stdout") {
      run.lines.merge_streams = true;
    } else if (word.starts_with("dir=") || word.starts_with("directory=")) {
      RANKD_TRY(write_to_open_mpi_directory(value, run));
    } else if (word.starts_with("file=") || word.starts_with("filename=")) {
      RANKD_TRY(write_as_open_mpi(std::string(value), true, run));
    } else if (!word.empty() || item.empty()) {
      return fail("\"{}\" is not tag, timestamp, merge, dir=DIR or file=FILE", item);
    }
  }
  return {};
}

void tag_by_pattern(std::string pattern, LineStyle& lines) {
  lines.tag = TagStyle::kPattern;
  lines.pattern = std::move(pattern);
}

void apply_stream_flag(std::string_view name, LineStyle& lines) {
  if (name == "tag-output") lines.tag = TagStyle::kOpenMpi;
  if (name == "l") lines.tag = TagStyle::kHydra;
  if (name == "label") tag_by_pattern("%h %r: ", lines);
  if (name == "no-label") lines.tag = TagStyle::kNone;
  if (name == "prepend-timestamp") tag_by_pattern("%T : ", lines);
  if (name == "timestamp-output") lines.timestamp = true;
  if (name == "merge-stderr-to-stdout") lines.merge_streams = true;
}

}  // namespace

Result<> apply_stream_option(const GivenOption& option, Invocation& run) {
  const std::string_view name = option.name;
  if (option.values.empty()) {
    apply_stream_flag(name, run.lines);
    return {};
  }
  const std::string& value = option.values[0];
  if (name == "output-dir") return write_to_directory(value, run);
  if (name == "output-filename") return write_to_open_mpi_directory(value, run);
  if (name == "output") return apply_output(value, run);
  if (name == "stdin") {
    run.spec.mutable_streams()->set_stdin_ranks(
        to_lower(value) == "none" ? "" : RANKD_TRY(override_for(value)).ranks());
  }
  if (!name.ends_with("-pattern")) return {};
  std::string pattern = RANKD_TRY(parse_output_pattern(value, run.stand_in == StandIn::kIntel));
  if (name == "prepend-pattern") {
    tag_by_pattern(std::move(pattern), run.lines);
    return {};
  }
  if (pattern.empty()) return fail("the path is empty");
  (name == "outfile-pattern" ? run.files.stdout_pattern : run.files.stderr_pattern) = pattern;
  return {};
}

}  // namespace rankd
