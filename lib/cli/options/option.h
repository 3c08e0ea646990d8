// What a row of rankrun's option table can say. An option is defined by its row alone: its
// spellings, its help, what it does, and what other launchers call it. The rows drive parsing,
// --help, the manual page and completion.
#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

struct LauncherProfile;
struct OptionUse;

// Names an option that code outside its row must find among the given ones.
enum class OptionKey {
  kNone,
  // These decide how the rest of the command line is read, or depend on other options.
  kHelp,
  kVersion,
  kAppFile,
  kMultiProg,
  kRuntimeOptions,
  kTuneFiles,
  kPrefix,
  kRsh,
  kLauncher,
  kLauncherArguments,
  kPortRange,
  kInterfaces,
  kOwnName,
  kResourceManager,
  kParameterFiles,
  kMca,
  kJobVariable,
  kStdin,
  kKillOnBadExit,
  // Placement options mean something only together, so PlacementSettings collects them. kSize must
  // stay the first. The last four are set only by variables.
  kSize,
  kRanksPerHost,
  kRanksPerTurn,
  kHosts,
  kHostFile,
  kMachineFile,
  kNoLocal,
  kOversubscribe,
  kDepth,
  kRankfile,
  kPpr,
  kDialect,
  kDefaultHostFile,
  kMapBy,
  kRankBy,
  kBindTo,
  kCpuBind,
  kCpusPerRank,
  kCpuSet,
  kMemBind,
  kGpusPerRank,
  kRanksPerGpu,
  kGpuBind,
  kNic,
  kCoreKind,
  kIfBusy,
  kHardwareThreads,
  kPhysicalRankfile,
  kDefaultSlots,
  kDefaultHosts,
  kHydraHostFile,
};

constexpr bool is_placement_key(OptionKey key) { return key >= OptionKey::kSize; }

// What an option does. It has no default, so a row that does nothing must say so.
class OptionAction {
 public:
  using Handler = Result<> (*)(OptionUse&);
  enum class Inert { kIgnored, kRefused };

  // An action that runs a handler for each use of the option, in the order of the command line. The
  // handler is a function, or a lambda without captures that returns Result<> or nothing.
  constexpr OptionAction(Handler function) : handler(function) {}
  template <std::invocable<OptionUse&> Lambda>
    requires std::is_class_v<Lambda>
  constexpr OptionAction(Lambda /*lambda*/) : handler(&call<Lambda>) {}
  // An action that only gives the option a key, by which other code looks it up. A shorthand for
  // another option has that option's key, and a `value` for it, in which {} stands for the
  // shorthand's own value.
  constexpr OptionAction(OptionKey name, const char* value = "{}")
      : key(name), value_format(value) {}
  constexpr OptionAction(OptionKey name, const OptionAction& action)
      : handler(action.handler), key(name) {}
  constexpr OptionAction(Inert kind) : is_refused(kind == Inert::kRefused) {}

  Handler handler = nullptr;
  OptionKey key = OptionKey::kNone;
  std::string_view value_format;
  bool is_refused = false;

 private:
  template <typename Lambda>
  static Result<> call(OptionUse& use) {
    if constexpr (std::is_void_v<std::invoke_result_t<Lambda, OptionUse&>>) {
      Lambda{}(use);
      return {};
    } else {
      return Lambda{}(use);
    }
  }
};

// The option only tunes another launcher, and is accepted so that its command lines run.
inline constexpr auto kIgnore = OptionAction::Inert::kIgnored;
// The option would change the result, and cannot be honoured. Its help says what to do instead.
inline constexpr auto kRefuse = OptionAction::Inert::kRefused;

// Optional properties of an option. The lists of names are separated by spaces. For an option
// without a value, a variable or an item is a switch: NAME gives the option when it is on, and
// !NAME when it is off.
struct OptionTraits {
  // The variables that give the value when the option is absent. The first that is set counts.
  std::string_view variables;
  // The items of Open MPI 5's --runtime-options that stand for the option.
  std::string_view runtime_items;
  // When given on the command line together with an appfile, the option is a default for every
  // program, and not only for the first.
  bool per_program = false;
  // The option's two values may be written as one word, NAME=VALUE.
  bool takes_assignment = false;
  // A few words for the first screen of --help, which lists only the options that have a summary.
  std::string_view summary;
};

// The heading that an option is listed under, in order.
enum class OptionTopic {
  kSize,
  kPlacement,
  kSeeing,
  kPerRank,
  kSweeps,
  kEnding,
  kStreams,
  kReports,
  kOther,
  kNoEffect,
  kRefused
};

// One row of the option table.
struct OptionSpec {
  // Separated by spaces and written as the help shows them, such as "-n -np --np". Each works with
  // one dash or two; case matters.
  std::string_view spellings;
  // A word for each value that follows the option, such as "N" or "NAME VALUE".
  std::string_view value_name;
  // One sentence or phrase, without a full stop.
  std::string_view help;
  OptionAction action;
  OptionTraits traits;
  // option_table() fills this in.
  OptionTopic topic = OptionTopic::kOther;

  constexpr size_t value_count() const {
    return value_name.empty() ? 0 : 1 + std::ranges::count(value_name, ' ');
  }
};

// One use of an option.
struct GivenOption {
  // A row of option_table().
  const OptionSpec* spec = nullptr;
  // For messages: as typed, without any "=value", and after "FILE:LINE: " in an appfile.
  std::string spelling;
  std::vector<std::string> values;

  OptionKey key() const { return spec->action.key; }
};

}  // namespace rankd
