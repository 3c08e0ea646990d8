// Every launcher's options for the ranks' input and output.
#include "lib/base/core/text.h"
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/option_rows.h"
#include "lib/cli/options/program_list.h"
#include "lib/report/output_pattern.h"

namespace rankd {
namespace {

// Takes a qualifier such as ":nocopy" out of `text`, and says whether it was there.
bool remove_qualifier(std::string& text, std::string_view qualifier) {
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
  files.also_forwarded = !remove_qualifier(path, ":nocopy");
  const bool has_job = !remove_qualifier(path, ":nojobid");
  remove_qualifier(path, ":raw");
  if (path.empty()) return fail("the path is empty");
  const std::string start = literal_pattern(path) + (has_job ? (flat ? ".1" : "/1") : "");
  files.stdout_pattern = start + (flat ? ".%R.out" : "/rank.%R/stdout");
  files.stderr_pattern = start + (flat ? ".%R.err" : "/rank.%R/stderr");
  return {};
}

Result<> write_to_open_mpi_directory(std::string_view path, Invocation& run) {
  if (!run.profile->copies_output_to_rank_folders) return write_to_directory(path, run);
  return write_as_open_mpi(std::string(path), false, run);
}

Result<> apply_output(std::string_view list, Invocation& run) {
  for (const std::string_view item : split(list, ',')) {
    std::string word = to_lower(item);
    remove_qualifier(word, ":raw");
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

Result<std::string> read_pattern(const OptionUse& use) {
  return parse_output_pattern(use.value(), use.run.profile->pattern_time_is_date);
}

Result<> set_tag_pattern(OptionUse& use) {
  tag_by_pattern(RANKD_TRY(read_pattern(use)), use.run.lines);
  return {};
}

Result<> set_file_pattern(const OptionUse& use, std::string& pattern) {
  pattern = RANKD_TRY(read_pattern(use));
  if (pattern.empty()) return fail("the path is empty");
  return {};
}

Result<> set_shown_ranks(OptionUse& use) {
  use.spec().mutable_streams()->set_shown_ranks(RANKD_TRY(override_for(use.value())).ranks());
  return {};
}

Result<> set_stdin_ranks(OptionUse& use) {
  use.spec().mutable_streams()->set_stdin_ranks(
      to_lower(use.value()) == "none" ? "" : RANKD_TRY(override_for(use.value())).ranks());
  return {};
}

}  // namespace

std::span<const OptionSpec> stream_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--tag-output",
       "",
       "Start each line with [1,RANK]<stdout>:",
       [](OptionUse& use) { use.run.lines.tag = TagStyle::kOpenMpi; },
       {.variables = "OMPI_MCA_orte_tag_output"}},
      {"-l -prepend-rank",
       "",
       "Start each line with [RANK]",
       [](OptionUse& use) { use.run.lines.tag = TagStyle::kHydra; },
       {.summary = "Start each line of output with its rank"}},
      {"--label", "", "Start each line with HOST RANK:",
       [](OptionUse& use) { tag_by_pattern("%h %r: ", use.run.lines); }},
      {"--no-label", "", "Start lines with no tag",
       [](OptionUse& use) { use.run.lines.tag = TagStyle::kNone; }},
      {"-prepend-pattern", "PATTERN",
       "Start each line with PATTERN, in which %r is the rank and %h the host", set_tag_pattern},
      {"-prepend-timestamp", "", "Start each line with its local time",
       [](OptionUse& use) { tag_by_pattern("%T : ", use.run.lines); }},
      {"--timestamp-output",
       "",
       "Start each line with its time in UTC",
       [](OptionUse& use) { use.run.lines.timestamp = true; },
       {.variables = "OMPI_MCA_orte_timestamp_output"}},
      {"--merge-stderr-to-stdout",
       "",
       "Send the ranks' stderr to stdout",
       [](OptionUse& use) { use.run.lines.merge_streams = true; },
       {.variables = "OMPI_MCA_iof_base_redirect_app_stderr_to_stdout"}},
      {"--output-dir",
       "DIR",
       "Write each rank's output to DIR/rank.N.out and DIR/rank.N.err, on its host",
       [](OptionUse& use) { return write_to_directory(use.value(), use.run); },
       {.summary = "Write each rank's output to files in DIR"}},
      {"--output-from", "RANKS",
       "Show only these ranks' output. With --output-dir, every rank's files are still whole",
       set_shown_ranks},
      {"--output-filename --output-directory", "DIR",
       "The same as --output-dir. The openmpi profile copies the output to DIR/1/rank.N/stdout and "
       "stderr",
       [](OptionUse& use) { return write_to_open_mpi_directory(use.value(), use.run); }},
      {"--output", "LIST", "Open MPI 5's form of those: tag, timestamp, merge, dir=DIR, file=FILE",
       [](OptionUse& use) { return apply_output(use.value(), use.run); }},
      {"-outfile-pattern -outfile", "PATTERN",
       "Write the ranks' stdout to the files that PATTERN names, on this host",
       [](OptionUse& use) { return set_file_pattern(use, use.run.files.stdout_pattern); }},
      {"-errfile-pattern -errfile", "PATTERN", "The same for stderr",
       [](OptionUse& use) { return set_file_pattern(use, use.run.files.stderr_pattern); }},
      {"--pty", "", "Give rank 0 a terminal, with raw keys and the window's size",
       [](OptionUse& use) { use.spec().mutable_streams()->mutable_pty(); }},
      {"--stdin -s",
       "RANKS|all|none",
       "The ranks that read standard input (default 0)",
       {kStdin, set_stdin_ranks}},
  };
  return kRows;
}

}  // namespace rankd
