#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lib/launch/starter/host_survey.h"
#include "lib/launch/tree/loss_watch.h"
#include "lib/launch/tree/start_tree.h"
#include "lib/net/psk/key_pair.h"
#include "lib/net/psk/rpc_stream.h"

namespace rankd {

// A new invitation with a random key, to a head that listens on `port` of the survey's addresses.
wire::Invitation make_invitation(const HostSurvey& survey, uint16_t port);

// The head's side of a start. It gets a member onto each host, holds the members' connections,
// tells its owner when one is lost, and releases them at the end. The owner listens for calls with
// the invitation's key, and passes them to accept(). Only its loop may call it.
class HostStarter {
 public:
  struct Request {
    // A member is started on each of the survey's remote hosts.
    const HostSurvey& survey;
    // The user's choice of starter, as Starter::choose() takes it.
    Argv rsh;
    HostAccess access;
    // The member's program and its first arguments. "--name HOST" and kInvitationOption may follow.
    Argv command;
    // The whole command of a member on this host, or empty if there is to be none.
    Argv local_command;
    wire::Invitation invitation;
    // A private folder for each host's starter_log(), if the invitation is a lasting one.
    std::string log_folder;
    // Whether `notice` also gets each starter's command line.
    bool verbose = false;
  };

  struct Callbacks {
    Notice notice;
    // Called once, when every host is up or one cannot be started.
    std::function<void(const Result<>&)> on_done;
    // A member has gone for good. Never called after end().
    std::function<void(const std::string& host, const std::string& why)> on_lost;
    // The owner must also accept calls with this key, as TlsKey::admit() has it do.
    std::function<void(const std::string& identity, const std::string& secret)> on_new_key;
    // The rest are optional, for a head that holds the controller. A host has at most one
    // connection at a time, and `address` is the IP address from which its member has called.
    std::function<void(const std::string& host, const std::string& address)> on_connected;
    std::function<void(const std::string& host, std::string_view bytes)> on_control;
    std::function<void(const std::string& host)> on_disconnected;
  };

  HostStarter(Loop& loop, Callbacks callbacks);
  HostStarter(const HostStarter&) = delete;
  ~HostStarter();

  Result<> begin(const Request& request);
  // The file that holds the invitation, if the starter needs one. Otherwise empty.
  const std::string& invitation_file() const { return invitation_file_; }

  // Takes a call of kJoinMethod from the IP address `address`.
  void accept(const std::string& address, std::unique_ptr<RpcStream> stream);
  void send_control(const std::string& host, std::string bytes);
  // Closes the host's connection. Its member will connect again.
  void disconnect(const std::string& host);
  // The host's node has registered with the controller. A member can also say so itself.
  void handle_host_up(const std::string& host) { tree_.handle_host_up(host); }
  // Sends a host's member away, and fails the start unless that is over.
  void reject(const std::string& host, const std::string& why);
  // Fails the start, unless it is over.
  void abort(const Error& why) { tree_.finish(Failure(why)); }

  // Releases every member, and calls back once the starters that run on this host have ended.
  void end(Task on_ended);

 private:
  struct Link {
    std::unique_ptr<RpcStream> stream;
    std::string address;
    // Empty until the member has been admitted.
    std::string host;
  };
  using LinkRef = std::list<Link>::iterator;

  Result<std::vector<StarterCommand>> make_commands(const Request& request, const Starter& starter);
  void handle_done(const Result<>& result);
  void handle_message(LinkRef link, std::string_view bytes);
  void trust_member_key(bool is_delegated, const std::string& key);
  void send_invitation(Link& link, const std::string& key) const;
  Result<> check_machine(const wire::ToHead::Join& member) const;
  void handle_join(LinkRef link, const wire::ToHead::Join& member);
  void handle_leaving(const std::string& host, const std::string& why);
  void handle_loss(const std::string& host, const std::string& why);
  void append_to_log(const std::string& host, std::string_view text) const;
  void close(LinkRef link);
  void send(const std::string& host, const wire::FromHead& message);

  Callbacks callbacks_;
  wire::Invitation invitation_;
  // For the members that must fetch their invitation, and whether each one's start was delegated.
  std::optional<KeyPair> key_pair_;
  std::map<std::string, bool> is_delegated_by_key_;
  // This host's name as a node, if the list of hosts names it.
  std::string listed_name_;
  std::string log_folder_;
  std::string invitation_file_;
  std::list<Link> links_;
  std::map<std::string, LinkRef> link_of_host_;
  StartTree tree_;
  LossWatch losses_;
  bool is_ending_ = false;
};

}  // namespace rankd
