#include "lib/service/daemon/daemon_log.h"

#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>
#if RANKD_HAS_JOURNAL
#include <spdlog/sinks/systemd_sink.h>
#endif

#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"

namespace rankd {
namespace {

class PrintableSink : public spdlog::sinks::dist_sink_mt {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string text = printable({message.payload.data(), message.payload.size()});
    spdlog::details::log_msg escaped = message;
    escaped.payload = text;
    dist_sink::sink_it_(escaped);
  }
};

// The journal can be told each line's priority.
spdlog::sink_ptr open_log() {
#if RANKD_HAS_JOURNAL
  // The variable is inherited, so only a match with the descriptor itself counts.
  struct stat status{};
  if (fstat(STDERR_FILENO, &status) == 0 &&
      Environment::of_this_process().get("JOURNAL_STREAM") ==
          fmt::format("{}:{}", status.st_dev, status.st_ino)) {
    return std::make_shared<spdlog::sinks::systemd_sink_mt>();
  }
#endif
  const auto sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  sink->set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  return sink;
}

}  // namespace

void start_logging(const std::string& name, const std::string& level) {
  const auto sink = std::make_shared<PrintableSink>();
  sink->add_sink(open_log());
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(name, sink));
  set_log_level(level);
}

void set_log_level(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace rankd
