#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/controller/event_feed.h"
#include "daemon/controller/output_feed.h"
#include "lib/controller/logic/settings.h"
#include "lib/net/grpc/rpc.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Serves rankd.v1.Controller. Each call becomes the wire::Request whose field has the method's
// input type, so resource managers and local clients go through the same logic.
class ApiService {
 public:
  struct Callbacks {
    std::function<void(uint64_t client, const Caller&, const wire::Request&)> on_request;
    std::function<void(uint64_t client)> on_gone;
  };

  ApiService(Loop& loop, const ControllerConfig& config, Store& store, Callbacks callbacks)
      : loop_(loop), config_(config), store_(store), callbacks_(std::move(callbacks)) {}

  static const google::protobuf::ServiceDescriptor& descriptor();

  void accept(const std::string& method, const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void deliver(uint64_t client, const wire::Reply& reply);
  // Call this when more cluster events have been committed.
  void note_cluster_events();

 private:
  struct Call {
    const google::protobuf::FieldDescriptor* field = nullptr;
    std::unique_ptr<RpcStream> stream;
    Caller caller;
    bool asked = false;
    // A watch may start at an event that has yet to happen.
    uint64_t first_event = 0;
    // The request, while the user that it names is being looked up.
    wire::Request request;
    std::optional<Timer> lookup_limit;
    std::shared_ptr<OutputFeed> output;
  };

  void handle_request(uint64_t client, std::string_view bytes);
  void watch_cluster(uint64_t client, const v1::WatchClusterRequest& request);
  void watch_output(uint64_t client, const v1::WatchOutputRequest& request);
  void await_user(uint64_t client, const std::string& name);
  void handle_user_lookup(const std::string& name, const Result<v1::User>& user);
  void finish(uint64_t client, const Result<>& status);

  Loop& loop_;
  const ControllerConfig& config_;
  Store& store_;
  Callbacks callbacks_;
  uint64_t last_client_ = 0;
  std::map<uint64_t, Call> calls_;
  std::map<uint64_t, EventFeed> event_feeds_;
  // The open requests of the output feeds. Each request has a client number of its own.
  std::map<uint64_t, OutputFeed::OnReply> feed_requests_;
  // The calls that wait for each user. A look-up has its own thread, and delays no other user.
  std::map<std::string, std::vector<uint64_t>> lookups_;
};

}  // namespace rankd
