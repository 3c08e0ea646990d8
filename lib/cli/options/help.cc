#include "lib/cli/options/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/cli/options/option_table.h"
#include "lib/cli/options/suggestions.h"

namespace rankd {
namespace {

constexpr std::string_view kSynopsis = "[options] program [args] [: [options] program [args]]...";
constexpr std::string_view kGrammar =
    "Every option takes one dash or two, and its value after a space or \"=\".";

constexpr size_t kHelpWidth = 80;
// Where the text beside an option starts.
constexpr size_t kHelpColumn = 28;

constexpr std::string_view kExamples[] = {
    "rankrun -n 4 ./app",
    "rankrun -n 64 --hostfile hosts --cpus-per-rank 2 ./solver input.dat",
    "rankrun -n 1 ./server : -n 7 ./worker",
    "rankrun --each cases.txt -n 4 --journal sweep.done ./solver %{item}",
    "rankrun -ppn 8 --host n1,n2 --env-preset torch python train.py",
};

struct HelpTopic {
  // What follows --help.
  std::string_view word;
  std::string_view heading;
};

// Indexed by OptionTopic.
constexpr auto kHelpTopics = std::to_array<HelpTopic>({
    {"hosts", "Size and hosts"},
    {"placement", "Placement"},
    {"display", "Seeing the placement"},
    {"programs", "Programs and variables"},
    {"sweeps", "Sweeps and training"},
    {"ending", "Ending"},
    {"streams", "Streams"},
    {"reports", "Reports"},
    {"other", "Other"},
    {"ignored", "Accepted with no effect"},
    {"refused", "Refused"},
});
static_assert(kHelpTopics.size() == static_cast<size_t>(OptionTopic::kRefused) + 1);

const HelpTopic& topic_of(const OptionSpec& option) {
  return kHelpTopics[static_cast<size_t>(option.topic)];
}

// Joins the text that `heading` gives for each topic and `entry` for each option under it. With a
// topic's word in `only`, the other topics are left out.
std::string list_options(const auto& heading, const auto& entry, std::string_view only = {}) {
  std::string text;
  std::optional<OptionTopic> topic;
  for (const OptionSpec& option : option_table()) {
    if (!only.empty() && topic_of(option).word != only) continue;
    if (std::exchange(topic, option.topic) != option.topic)
      text += heading(topic_of(option).heading);
    text += entry(option);
  }
  return text;
}

std::string replace_all(std::string_view text, char letter, std::string_view replacement) {
  return fmt::to_string(fmt::join(split(text, letter), replacement));
}

// Continues a line that has `column` characters, and starts further ones at `indent`.
std::string fill(std::string_view text, size_t column, size_t indent) {
  std::string lines;
  for (const std::string_view word : split_words(text)) {
    if (!lines.empty()) {
      const bool fits = column + 1 + word.size() <= kHelpWidth;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines;
}

std::string two_columns(std::string_view left, std::string_view right) {
  std::string line = "  " + fill(left, 2, 4);
  line += line.size() + 2 <= kHelpColumn ? std::string(kHelpColumn - line.size(), ' ')
                                         : "\n" + std::string(kHelpColumn, ' ');
  return line + fill(right, kHelpColumn, kHelpColumn) + "\n";
}

std::string help_entry(const OptionSpec& option) {
  return two_columns(
      fmt::format("{} {}", replace_all(option.spellings, ' ', ", "), option.value_name),
      option.help);
}

std::string first_screen() {
  std::string text = fmt::format(
      "Usage: rankrun {}\n\nRuns an MPI job on this host, on other hosts, or on a cluster.\n\n",
      kSynopsis);
  for (const OptionSpec& option : option_table()) {
    if (option.traits.summary.empty()) continue;
    text += two_columns(fmt::format("{} {}", split(option.spellings, ' ')[0], option.value_name),
                        option.traits.summary);
  }
  std::string topics = "Topics:";
  for (const HelpTopic& topic : kHelpTopics) topics += fmt::format(" {},", topic.word);
  topics += " srun, torchrun";
  return fmt::format(
      "{}\nExamples:\n  {}\n\nFor more, run rankrun --help TOPIC, --help OPTION or --help "
      "all.\n{}\n",
      text, fmt::join(kExamples, "\n  "), fill(topics, 0, 8));
}

// Empty unless `launcher` is one for which there are suggestions.
std::string list_suggestions(std::string_view launcher) {
  std::string text;
  for (const Suggestion& suggestion : suggestions()) {
    if (suggestion.launcher != launcher) continue;
    text += two_columns(replace_all(suggestion.spellings, ' ', ", "), suggestion.advice);
  }
  return text.empty() ? text : fmt::format("In place of {}'s options:\n{}", launcher, text);
}

// The leading \& keeps a full stop or an apostrophe from starting a request.
std::string roff(std::string_view text) {
  return "\\&" + replace_all(replace_all(text, '\\', "\\e"), '-', "\\-");
}

constexpr std::string_view kManualEnd = R"(.SH EXIT STATUS
When every rank ends normally, the code that \fB\-\-exit\-code\fR chooses.
When a rank fails, a code from the rank that failed first. Otherwise:
.TP
.B 124
The time limit was reached.
.TP
.B 125
rankrun refused the job or failed, or a rank was lost.
.TP
.BR 126 ", " 127
A program could not be run, or was not found.
.TP
.BI 128+ N
Signal \fIN\fR killed a rank or stopped the job.
.SH ENVIRONMENT
.TP
.B RANKD_SOCKET
The socket of the cluster to use.
.TP
.B RANKD_ALLOCATION
The default of \fB\-\-allocation\fR.
.TP
.B RANKRUN_DIALECT
The default of \fB\-\-dialect\fR.
.TP
.BR MPIEXEC_TIMEOUT ", " I_MPI_JOB_TIMEOUT
The default of \fB\-\-timeout\fR.
)";

constexpr std::string_view kCompletion = R"(# bash completion for rankrun.
_rankrun() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} index=1 in_options=1 word name
  COMPREPLY=()
  while ((index < COMP_CWORD)); do
    word=${{COMP_WORDS[index++]}}
    name=${{word#-}}
    if [[ $word == : ]]; then
      # readline also splits words at ":", as in n1:4.
      if [[ $COMP_LINE == *" : "* ]]; then in_options=1; else ((++index)); fi
    elif [[ $word != -* ]]; then
      in_options=0
    elif ((in_options)); then
      if [[ ${{COMP_WORDS[index]}} == = ]]; then ((++index)); fi
      case ${{name#-}} in
        {}) ((index += 1)) ;;
        {}) ((index += 2)) ;;
      esac
    fi
  done
  # An option's value, or a program's argument, gets file names.
  ((in_options && index == COMP_CWORD)) || return 0
  if [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W '{}' -- "$current")
  elif [[ $current != */* ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$current")
  fi
}}
complete -o default -F _rankrun rankrun
)";

}  // namespace

std::string help_text(std::string_view topic) {
  if (topic.empty()) return first_screen();
  const auto heading = [](std::string_view title) { return fmt::format("\n{}:\n", title); };
  if (topic == "all") {
    return fmt::format("Usage: rankrun {}\n\n{}\n{}", kSynopsis, kGrammar,
                       list_options(heading, help_entry));
  }
  if (const std::string text = list_options(heading, help_entry, topic); !text.empty())
    return text.substr(1);
  if (std::string text = list_suggestions(topic); !text.empty()) return text;
  if (const OptionSpec* option = find_option(topic)) return help_entry(*option);
  // Tools ask for other launchers' topics, and take a failure to mean that the launcher is broken.
  return fmt::format("There is no help on \"{:.40}\".\n\n{}", topic, first_screen());
}

std::string manual_page() {
  const auto heading = [](std::string_view title) { return fmt::format(".SS {}\n", title); };
  const auto entry = [](const OptionSpec& option) {
    return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n",
                       replace_all(roff(option.spellings), ' ', "\\fR, \\fB"),
                       roff(option.value_name), roff(option.help));
  };
  std::string examples;
  for (const std::string_view example : kExamples) examples += roff(example) + "\n";
  return fmt::format(
      ".TH RANKRUN 1 \"\" \"rankd {}\" \"User Commands\"\n"
      ".SH NAME\nrankrun \\- run an MPI job\n"
      ".SH SYNOPSIS\n.B rankrun\n{}\n"
      ".SH DESCRIPTION\nrankrun starts the ranks of an MPI job on this host or on a rankd "
      "cluster,\n"
      "binds each to its cores, and reports how they ended.\n"
      "It takes the command lines of Open MPI, Intel MPI and MPICH.\n"
      ".SH OPTIONS\n{}\n{}{}"
      ".SH EXAMPLES\n.EX\n{}.EE\n.SH SEE ALSO\n.BR rankctl (1)\n",
      version(), kSynopsis, kGrammar, list_options(heading, entry), kManualEnd, examples);
}

std::string bash_completion() {
  std::array<std::vector<std::string_view>, 3> by_value_count;
  std::vector<std::string_view> offered;
  for (const OptionSpec& option : option_table()) {
    for (const std::string_view spelling : split(option.spellings, ' ')) {
      by_value_count.at(option.value_count())
          .push_back(spelling.substr(spelling.find_first_not_of('-')));
      if (option.topic < OptionTopic::kNoEffect) offered.push_back(spelling);
    }
  }
  return fmt::format(kCompletion, fmt::join(by_value_count[1], "|"),
                     fmt::join(by_value_count[2], "|"), fmt::join(offered, " "));
}

std::string options_page() {
  const auto heading = [](std::string_view title) {
    return fmt::format("\n## {}\n\n| Option | Value | Meaning |\n|---|---|---|\n", title);
  };
  const auto entry = [](const OptionSpec& option) {
    const std::string value = replace_all(option.value_name, '|', "\\|");
    return fmt::format("| `{}` | {} | {} |\n", replace_all(option.spellings, ' ', "`, `"),
                       value.empty() ? "" : "`" + value + "`",
                       replace_all(replace_all(option.help, '|', "\\|"), '<', "\\<"));
  };
  return fmt::format(
      "<!-- Made from the option table by: cmake --build build --target options_page -->\n"
      "# rankrun's options\n\n{}\nAn option that is not here is refused, with the nearest one as a "
      "suggestion.\n[rankrun.md](rankrun.md) explains the grammar.\n{}",
      kGrammar, list_options(heading, entry));
}

}  // namespace rankd
