#include "lib/launch/tree/host_starter.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/invitation.h"

namespace rankd {
namespace {

constexpr size_t kKeyBytes = 32;

Result<size_t> start_fanout() {
  const std::string text(Environment::of_this_process().get(kStartFanoutVariable).value_or(""));
  if (text.empty()) return kDefaultStartFanout;
  const uint32_t fanout = parse_number<uint32_t>(text).value_or(0);
  if (fanout == 0)
    return fail("{} is \"{:.40}\", and must be a number above 0", kStartFanoutVariable, text);
  return fanout;
}

wire::FromHead release_message(const std::string& why) {
  wire::FromHead message;
  message.set_release(why);
  return message;
}

// Hosts that share a starter share its log. A log from an earlier start stays.
void link_shared_logs(const std::string& folder, const StarterCommand& command) {
  const std::string first = starter_log(".", command.hosts.front());
  for (const std::string& host : std::span(command.hosts).subspan(1))
    std::ignore = symlink(first.c_str(), starter_log(folder, host).c_str());
}

}  // namespace

wire::Invitation make_invitation(const HostSurvey& survey, uint16_t port) {
  wire::Invitation invitation;
  invitation.set_key(random_hex(kKeyBytes));
  for (const std::string& address : survey.addresses) invitation.add_addresses(address);
  invitation.set_port(port);
  return invitation;
}

HostStarter::HostStarter(Loop& loop, Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      tree_(loop, {.send = std::bind_front(&HostStarter::send, this),
                   .notice = callbacks_.notice,
                   .on_done = std::bind_front(&HostStarter::handle_done, this),
                   .on_starter_exit = std::bind_front(&LossWatch::starter_exited, &losses_)}),
      losses_(loop, std::bind_front(&HostStarter::handle_loss, this)) {}

HostStarter::~HostStarter() { unlink(invitation_file_.c_str()); }

Result<> HostStarter::begin(const Request& request) {
  is_lasting_ = request.invitation.lasting();
  log_folder_ = request.log_folder;
  StartTree::Settings settings{.input = encode_invitation(request.invitation),
                               .log_folder = log_folder_,
                               .verbose = request.verbose};
  settings.timeout = RANKD_TRY(start_timeout());
  settings.fanout = RANKD_TRY(start_fanout());
  const auto starter = Starter::choose(request.rsh, Environment::of_this_process());
  settings.commands = RANKD_TRY(make_commands(request, *starter));
  if (!starter->can_form_tree()) settings.fanout = settings.commands.size();
  settings.environment = starter->environment();
  list_forwarded_variables(settings.environment);
  if (!request.local_command.empty())
    settings.local_command = {{request.survey.local}, request.local_command};
  if (is_lasting_) {
    for (const StarterCommand& command : settings.commands) link_shared_logs(log_folder_, command);
  }
  return tree_.begin(std::move(settings));
}

Result<std::vector<StarterCommand>> HostStarter::make_commands(const Request& request,
                                                               const Starter& starter) {
  Argv command = request.command;
  if (!starter.passes_input() && !request.survey.remote.empty()) {
    invitation_file_ = RANKD_TRY(choose_shared_file());
    RANKD_TRY(replace_file(invitation_file_, encode_invitation(request.invitation)));
    command.insert(command.end(), {kInvitationOption, invitation_file_});
  }
  return starter.commands({request.survey.remote, request.survey.logins, command});
}

void HostStarter::handle_done(const Result<>& result) {
  if (!is_lasting_) unlink(std::exchange(invitation_file_, {}).c_str());
  callbacks_.on_done(result);
}

void HostStarter::accept(const std::string& address, std::unique_ptr<RpcStream> stream) {
  const auto link = links_.insert(links_.end(), {std::move(stream), address});
  link->stream->listen(
      {.on_message = [this, link](std::string_view bytes) { handle_message(link, bytes); },
       .on_close = [this, link](const std::string& /*why*/) { close(link); }});
}

void HostStarter::handle_message(LinkRef link, std::string_view bytes) {
  wire::ToHead message;
  if (!decode_message(message, bytes)) return;
  const std::string& host = link->host;
  if (host.empty()) {
    if (message.has_join()) handle_join(link, message.join());
  } else if (message.has_control()) {
    if (callbacks_.on_control) callbacks_.on_control(host, message.control());
  } else if (message.has_up()) {
    tree_.handle_host_up(host);
  } else if (message.has_starter_output()) {
    append_to_log(message.starter_output());
  } else if (message.has_starter_exit()) {
    tree_.handle_delegated_exit(message.starter_exit().host(), message.starter_exit().text());
  } else if (message.has_stopping()) {
    losses_.member_stops(host);
  } else if (message.has_leaving()) {
    handle_leaving(host, message.leaving());
  }
}

void HostStarter::handle_join(LinkRef link, const wire::ToHead::Join& member) {
  const std::string& host = member.host();
  const Result<> wanted =
      losses_.is_lost(host) ? fail("this host has been given up") : tree_.admit(member);
  if (is_ending_ || !wanted) {
    link->stream->send(release_message(is_ending_ ? "" : wanted.error().message));
    return;
  }
  disconnect(host);
  link->host = host;
  link_of_host_[host] = link;
  losses_.link_opened(member, link->address);
  if (is_lasting_) {
    wire::FromHead answer;
    answer.set_admitted(true);
    link->stream->send(answer);
  }
  if (callbacks_.on_connected) callbacks_.on_connected(host, link->address);
}

void HostStarter::handle_leaving(const std::string& host, const std::string& why) {
  if (tree_.is_up(host)) {
    losses_.member_leaves(host, why);
  } else {
    losses_.member_fails(host, why);
  }
}

void HostStarter::handle_loss(const std::string& host, const std::string& why) {
  if (is_ending_) return;
  reject(host, why);
  // Nobody is left to report the exit of the starters that ran on this host.
  for (const std::string& below : tree_.hosts_started_by(host))
    losses_.starter_exited(below, fmt::format("{}, which had started it, has gone", host));
  callbacks_.on_lost(host, why);
}

void HostStarter::append_to_log(const wire::ToHead::StarterText& output) const {
  if (!tree_.has_host(output.host())) return;
  const std::string path = starter_log(log_folder_, output.host());
  if (const Result<Fd> log = open_file(path, O_WRONLY | O_CREAT | O_APPEND))
    write_all(log->get(), output.text());
}

void HostStarter::reject(const std::string& host, const std::string& why) {
  tree_.finish(cannot_start_on({&host, 1}, why));
  send(host, release_message(why));
}

void HostStarter::disconnect(const std::string& host) {
  if (const auto found = link_of_host_.find(host); found != link_of_host_.end())
    close(found->second);
}

void HostStarter::close(LinkRef link) {
  const std::string host = std::move(link->host);
  links_.erase(link);
  if (link_of_host_.erase(host) == 0) return;
  losses_.link_closed(host);
  if (callbacks_.on_disconnected) callbacks_.on_disconnected(host);
}

void HostStarter::send(const std::string& host, const wire::FromHead& message) {
  if (const auto found = link_of_host_.find(host); found != link_of_host_.end())
    found->second->stream->send(message);
}

void HostStarter::send_control(const std::string& host, std::string bytes) {
  wire::FromHead message;
  message.set_control(std::move(bytes));
  send(host, message);
}

void HostStarter::end(Task on_ended) {
  is_ending_ = true;
  tree_.finish(fail("the launch was interrupted"));
  for (const Link& link : links_) link.stream->send(release_message(""));
  tree_.end(std::move(on_ended));
}

}  // namespace rankd
