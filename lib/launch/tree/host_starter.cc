#include "lib/launch/tree/host_starter.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/introduction.h"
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
                   .on_starter_exit = std::bind_front(&LossWatch::starter_exited, &losses_),
                   .on_output = std::bind_front(&HostStarter::append_to_log, this),
                   .on_member_key = std::bind_front(&HostStarter::trust_member_key, this, false)}),
      losses_(loop, std::bind_front(&HostStarter::handle_loss, this)) {}

HostStarter::~HostStarter() { unlink(invitation_file_.c_str()); }

Result<> HostStarter::begin(const Request& request) {
  const auto starter = Starter::choose(request.rsh, Environment::of_this_process());
  invitation_ = request.invitation;
  losses_.set_silence_limit(head_silence_limit(invitation_));
  invitation_.set_ports(request.access.ports);
  // Only a remote shell forms a tree, and only it has aliases of its own for hosts.
  invitation_.set_exact_names(!starter->can_form_tree());
  log_folder_ = request.log_folder;
  if (request.survey.local_is_listed) listed_name_ = request.survey.local;
  StartTree::Settings settings{.input = encode_invitation(invitation_), .verbose = request.verbose};
  settings.timeout = RANKD_TRY(start_timeout());
  settings.fanout = RANKD_TRY(start_fanout());
  settings.commands = RANKD_TRY(make_commands(request, *starter));
  if (!starter->can_form_tree() || request.access.avoids_tree)
    settings.fanout = settings.commands.size();
  settings.environment = starter->environment();
  list_forwarded_variables(settings.environment);
  if (!request.local_command.empty())
    settings.local_command = {{request.survey.local}, request.local_command};
  if (invitation_.lasting()) {
    for (const StarterCommand& command : settings.commands) link_shared_logs(log_folder_, command);
  }
  return tree_.begin(std::move(settings));
}

Result<std::vector<StarterCommand>> HostStarter::make_commands(const Request& request,
                                                               const Starter& starter) {
  if (request.survey.remote.empty()) return {};
  key_pair_ = RANKD_TRY(KeyPair::generate());
  const std::string card = make_head_card(invitation_, key_pair_->public_key());
  Argv command = found_on_each_host(request.command, request.access.prefix,
                                    fmt::format("{}={}", kHeadCardVariable, card));
  if (!starter.passes_input()) {
    invitation_file_ = RANKD_TRY(choose_shared_file());
    RANKD_TRY(replace_file(invitation_file_, encode_invitation(invitation_)));
    command.insert(command.end(), {kInvitationOption, invitation_file_});
  }
  return starter.commands({request.survey.remote, request.survey.logins, command,
                           request.access.joins_user_to_host, invitation_.silence_limit_ms()});
}

void HostStarter::handle_done(const Result<>& result) {
  if (!invitation_.lasting()) unlink(std::exchange(invitation_file_, {}).c_str());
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
    if (message.has_invite()) send_invitation(*link, message.invite());
  } else if (message.has_control()) {
    if (callbacks_.on_control) callbacks_.on_control(host, message.control());
  } else if (message.has_up()) {
    tree_.handle_host_up(host);
  } else if (message.has_starter_output()) {
    append_to_log(message.starter_output().host(), message.starter_output().text());
  } else if (message.has_starter_key()) {
    trust_member_key(true, message.starter_key());
  } else if (message.has_starter_exit()) {
    tree_.handle_delegated_exit(message.starter_exit().host(), message.starter_exit().text());
  } else if (message.has_stopping()) {
    losses_.member_stops(host);
  } else if (message.has_leaving()) {
    handle_leaving(host, message.leaving());
  }
}

// Once the start is over, a starter's output is only a daemon's log, and vouches for nobody.
void HostStarter::trust_member_key(bool is_delegated, const std::string& key) {
  if (!key_pair_ || tree_.is_over() || is_delegated_by_key_.contains(key)) return;
  const Result<std::string> secret = key_pair_->secret_shared_with(key);
  if (!secret) return;
  is_delegated_by_key_[key] = is_delegated;
  callbacks_.on_new_key(key, *secret);
}

void HostStarter::send_invitation(Link& link, const std::string& key) const {
  const auto found = is_delegated_by_key_.find(key);
  if (found == is_delegated_by_key_.end()) return;
  wire::Invitation invitation = invitation_;
  invitation.set_delegated(found->second);
  wire::FromHead answer;
  answer.set_invitation(encode_invitation(invitation));
  link.stream->send(answer);
}

// For a remote shell, a name that resolves to another machine may be an alias, or the address of a
// router. There it proves a mistake only if the member has landed on another host of the list.
Result<> HostStarter::check_machine(const wire::ToHead::Join& member) const {
  const std::string& machine = member.found_on();
  if (machine.empty()) return {};
  const bool is_listed = is_same_host(machine, listed_name_) || tree_.has_host_like(machine);
  if (!invitation_.exact_names() && !is_listed) return {};
  return fail("the starter ran it on {:.80} instead{}", machine,
              invitation_.exact_names() ? "; has the scheduler's host file been changed?" : "");
}

void HostStarter::handle_join(LinkRef link, const wire::ToHead::Join& member) {
  const std::string& host = member.host();
  const Result<> wanted =
      losses_.is_lost(host) ? fail("this host has been given up") : tree_.admit(member);
  if (is_ending_ || !wanted) {
    link->stream->send(release_message(is_ending_ ? "" : wanted.error().message));
    return;
  }
  if (const Result<> placed = check_machine(member); !placed) {
    tree_.finish(cannot_start_on({&host, 1}, placed.error().message));
    link->stream->send(release_message(placed.error().message));
    return;
  }
  disconnect(host);
  link->host = host;
  link_of_host_[host] = link;
  losses_.link_opened(member, link->address);
  if (invitation_.lasting()) {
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

void HostStarter::append_to_log(const std::string& host, std::string_view text) const {
  if (!invitation_.lasting() || !tree_.has_host(host)) return;
  const std::string path = starter_log(log_folder_, host);
  if (const Result<Fd> log = open_file(path, O_WRONLY | O_CREAT | O_APPEND))
    write_all(log->get(), text);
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
