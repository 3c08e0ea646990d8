#include "daemon/controller/api_service.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "daemon/controller/api_checks.h"
#include "lib/base/loop/frame.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/users.h"
#include "lib/model/job/events.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/user.h"
#include "rankd/v1/controller.pb.h"

namespace rankd {
namespace {

using google::protobuf::FieldDescriptor;

// With its plan, a job must still fit in one message to a node.
constexpr size_t kLargestRequestBytes = kMaxFrameBytes / 4;
constexpr std::chrono::seconds kLookupLimit(30);

const FieldDescriptor* field_of_method(std::string_view path) {
  const std::string prefix = fmt::format("/{}/", ApiService::descriptor().full_name());
  if (!path.starts_with(prefix)) return nullptr;
  const auto* method =
      ApiService::descriptor().FindMethodByName(std::string(path.substr(prefix.size())));
  const google::protobuf::Descriptor& request = *wire::Request::descriptor();
  for (int index = 0; method != nullptr && index < request.field_count(); ++index) {
    if (request.field(index)->message_type() == method->input_type()) return request.field(index);
  }
  return nullptr;
}

Result<> read_request(std::string_view bytes, const FieldDescriptor& field,
                      wire::Request& request) {
  if (bytes.size() > kLargestRequestBytes) {
    return fail("a request may have at most {} MiB", kLargestRequestBytes >> 20);
  }
  if (!decode_message(*wire::Request::GetReflection()->MutableMessage(&request, &field), bytes)) {
    return fail("the request is not a {}", field.message_type()->full_name());
  }
  return check_api_request(request);
}

// The user whom a request acts for, if it acts for one.
std::string* named_user(wire::Request& request) {
  if (request.has_submit_job()) return request.mutable_submit_job()->mutable_user();
  if (!request.has_create_allocation()) return nullptr;
  return request.mutable_create_allocation()->mutable_allocation()->mutable_user();
}

Result<v1::User> look_up(std::string name, bool personal) {
  if (name.empty() && personal) name = user_name(geteuid());
  if (name.empty()) return fail("the request must name a user");
  return make_user(RANKD_TRY(find_user(name)), name);
}

}  // namespace

const google::protobuf::ServiceDescriptor& ApiService::descriptor() {
  // Nothing else refers to the service's file, and the linker would leave it out.
  return *google::protobuf::DescriptorPool::generated_pool()
              ->FindFileByName(descriptor_table_rankd_2fv1_2fcontroller_2eproto.filename)
              ->service(0);
}

void ApiService::accept(const std::string& method, const RpcPeer& peer,
                        std::unique_ptr<RpcStream> stream) {
  const FieldDescriptor* field = field_of_method(method);
  if (field == nullptr) {
    stream->finish(fail_as(ErrorKind::kUnsupported, "there is no such method"));
    return;
  }
  const bool read_only = peer.role == CertificateRole::kReadOnly;
  if (peer.role != CertificateRole::kResourceManager && !read_only &&
      !(config_.personal && peer.role)) {
    spdlog::warn("refused the call {} of \"{}\" at {}, which has no certificate for the API",
                 method, peer.name, peer.host);
    stream->finish(fail_as(ErrorKind::kDenied, "the API needs a resource manager's certificate"));
    return;
  }
  const uint64_t client = ++last_client_;
  stream->listen(
      {.on_message = [this, client](std::string_view bytes) { handle_request(client, bytes); },
       .on_close =
           [this, client](const std::string& /*why*/) {
             event_feeds_.erase(client);
             calls_.erase(client);
             callbacks_.on_gone(client);
           },
       .on_end_of_input =
           [this, client] {
             if (!calls_.at(client).asked) finish(client, fail("the call has no request"));
           }});
  calls_[client] = {
      field,
      std::move(stream),
      {.resource_manager = true, .name = to_valid_utf8(peer.name), .read_only = read_only}};
}

void ApiService::handle_request(uint64_t client, std::string_view bytes) {
  Call& call = calls_.at(client);
  if (std::exchange(call.asked, true)) return;
  wire::Request request;
  if (const Result<> read = read_request(bytes, *call.field, request); !read) {
    finish(client, read);
    return;
  }
  call.first_event = request.watch_job().offset();
  const std::string* name = named_user(request);
  if (request.has_watch_cluster()) {
    watch_cluster(client, request.watch_cluster());
  } else if (request.has_watch_output()) {
    watch_output(client, request.watch_output());
  } else if (name == nullptr || call.caller.read_only) {
    callbacks_.on_request(client, Caller(call.caller), request);
  } else {
    await_user(client, *name);
    call.request = std::move(request);
  }
}

void ApiService::watch_cluster(uint64_t client, const v1::WatchClusterRequest& request) {
  event_feeds_.try_emplace(client, loop_, store_, *calls_.at(client).stream, request.offset(),
                           config_.history_events,
                           [this, client](const Error& error) { finish(client, Failure(error)); });
}

void ApiService::note_cluster_events() {
  for (auto& [client, feed] : event_feeds_) feed.wake();
}

void ApiService::watch_output(uint64_t client, const v1::WatchOutputRequest& request) {
  Call& call = calls_.at(client);
  const Caller caller = call.caller;
  const auto ask = [this, caller](const wire::Request& feed_request, OutputFeed::OnReply on_reply) {
    feed_requests_[++last_client_] = std::move(on_reply);
    callbacks_.on_request(last_client_, caller, feed_request);
  };
  call.output = std::make_shared<OutputFeed>(
      loop_, *call.stream, request,
      OutputFeed::Callbacks{ask, std::bind_front(&ApiService::finish, this, client)});
  wire::Request watch;
  watch.mutable_watch_job()->set_job(request.job());
  callbacks_.on_request(client, caller, watch);
}

void ApiService::await_user(uint64_t client, const std::string& name) {
  const auto give_up = [this, client, name] {
    finish(client,
           fail_as(ErrorKind::kUnavailable, "the user database has not answered for \"{}\" in {} s",
                   name, kLookupLimit.count()));
  };
  calls_.at(client).lookup_limit.emplace(loop_, give_up).start(kLookupLimit);
  const auto [lookup, is_new] = lookups_.try_emplace(name);
  lookup->second.push_back(client);
  if (!is_new) return;
  run_on_own_thread([this, name] {
    loop_.post(
        [this, name, user = look_up(name, config_.personal)] { handle_user_lookup(name, user); });
  });
}

void ApiService::handle_user_lookup(const std::string& name, const Result<v1::User>& user) {
  const auto lookup = lookups_.extract(name);
  for (const uint64_t client : lookup.mapped()) {
    if (!user) finish(client, Failure(user.error()));
    const auto call = calls_.find(client);
    if (call == calls_.end()) continue;
    call->second.lookup_limit.reset();
    wire::Request request = std::move(call->second.request);
    *named_user(request) = user->name();
    Caller caller = call->second.caller;
    caller.user = *user;
    callbacks_.on_request(client, caller, request);
  }
}

void ApiService::deliver(uint64_t client, const wire::Reply& reply) {
  if (const auto waiting = feed_requests_.extract(client)) waiting.mapped()(reply);
  const auto found = calls_.find(client);
  if (found == calls_.end()) return;
  RpcStream& stream = *found->second.stream;
  if (reply.has_refusal()) {
    finish(client, Failure(error_of(reply.refusal())));
  } else if (found->second.output) {
    found->second.output->handle_events(reply);
  } else if (reply.has_events()) {
    for (const v1::JobEvent& event : events_of(reply)) {
      if (event.offset() >= found->second.first_event) stream.send(event);
    }
    if (reply.events().last()) finish(client, {});
  } else {
    stream.send(wire::Reply::GetReflection()->GetMessage(
        reply, wire::Reply::descriptor()->FindFieldByNumber(reply.kind_case())));
    finish(client, {});
  }
}

void ApiService::finish(uint64_t client, const Result<>& status) {
  event_feeds_.erase(client);
  const auto entry = calls_.extract(client);
  if (!entry) return;
  entry.mapped().stream->finish(status);
  loop_.post([this, client] { callbacks_.on_gone(client); });
}

}  // namespace rankd
