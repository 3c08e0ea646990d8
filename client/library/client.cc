// This file uses nothing from lib/, whose symbols would otherwise end up in other people's
// programs.
#include "rankd/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <system_error>
#include <thread>

namespace rankd {
namespace {

using google::protobuf::MessageLite;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr milliseconds kRetryPause(100);
// With gRPC's timeout for the answer, this notices a dead controller within a minute.
constexpr int kKeepAliveMs = 30'000;
// With several controllers, each gets this long to answer a ping or a handshake before the next is
// tried.
constexpr int kBriefMs = 2000;

std::string read_pem(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  if (!std::getline(file, text, '\0')) {
    const std::string why = file.eof() ? "it is empty" : std::generic_category().message(errno);
    throw ApiError(ApiCode::kInvalidArgument, "cannot read \"" + path + "\": " + why);
  }
  return text;
}

std::vector<std::shared_ptr<grpc::Channel>> open_channels(const ClientOptions& options) {
  const grpc::SslCredentialsOptions pem{read_pem(options.authority), read_pem(options.key),
                                        read_pem(options.certificate)};
  grpc::ChannelArguments arguments;
  // Only a controller's certificate has this name.
  arguments.SetSslTargetNameOverride("rankctld");
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const bool has_standby = options.address.contains(',');
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, has_standby ? kBriefMs : kKeepAliveMs);
  if (has_standby) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kBriefMs);
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kBriefMs);
  }
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  std::istringstream list(options.address);
  for (std::string address; std::getline(list >> std::ws, address, ',');)
    channels.push_back(grpc::CreateCustomChannel(address, grpc::SslCredentials(pem), arguments));
  if (channels.empty())
    throw ApiError(ApiCode::kInvalidArgument, "the controller's address is empty");
  return channels;
}

template <typename Request>
Request with_key(Request request) {
  if (!request.idempotency_key().empty()) return request;
  std::random_device random;
  for (int part = 0; part < 4; ++part) {
    request.mutable_idempotency_key()->append(std::to_string(random()) + ".");
  }
  return request;
}

void throw_if_failed(const grpc::Status& status) {
  if (!status.ok())
    throw ApiError(static_cast<ApiCode>(status.error_code()), status.error_message());
}

// One attempt at a call of any kind, taken a step at a time. Destroying it cancels the call.
class Attempt {
 public:
  Attempt(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
          const MessageLite& request, std::optional<Clock::time_point> deadline) {
    if (deadline)
      context_.set_deadline(std::chrono::system_clock::now() + (*deadline - Clock::now()));
    stream_ = Stub(channel).PrepareCall(&context_, "/rankd.v1.Controller/" + method, &queue_);
    stream_->StartCall(this);
    if (!await()) return;
    stream_->WriteLast(request, {}, this);
    await();
  }

  ~Attempt() {
    if (finished_) return;
    context_.TryCancel();
    finish();
  }

  bool read(MessageLite& response) {
    stream_->Read(&response, this);
    return await();
  }

  grpc::Status finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    await();
    finished_ = true;
    return status;
  }

 private:
  using Stub = grpc::TemplatedGenericStub<MessageLite, MessageLite>;

  bool await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<MessageLite, MessageLite>> stream_;
  bool finished_ = false;
};

// Returns whether to try again on `channel`, after a pause. The pause waits on the channel, because
// gRPC advances a handshake only while a caller is waiting, and an attempt that fails at once does
// not wait.
bool should_retry(const grpc::Status& status, Clock::time_point deadline, grpc::Channel& channel) {
  if (status.error_code() != grpc::UNAVAILABLE || Clock::now() + 2 * kRetryPause >= deadline) {
    return false;
  }
  const auto end = std::chrono::system_clock::now() + kRetryPause;
  channel.WaitForConnected(end);
  std::this_thread::sleep_until(end);
  return true;
}

}  // namespace

class Client::Connection {
 public:
  enum class Tries { kOne, kMany };

  explicit Connection(const ClientOptions& options)
      : channels_(open_channels(options)),
        // milliseconds::max() would overflow the clock.
        patience_(std::min<milliseconds>(options.patience, std::chrono::years(100))) {}

  template <typename Response>
  Response ask(const std::string& method, const MessageLite& request,
               Tries tries = Tries::kMany) const {
    const Clock::time_point deadline = Clock::now() + patience_;
    // A call that is tried only once must not go to a standby, so find the serving controller
    // first.
    if (tries == Tries::kOne && channels_.size() > 1) find_controller();
    Response response;
    grpc::Status status;
    do {
      const size_t index = current_;
      Attempt attempt(channels_[index], method, request, deadline);
      attempt.read(response);
      status = attempt.finish();
      if (status.error_code() == grpc::UNAVAILABLE) current_ = (index + 1) % channels_.size();
    } while (tries == Tries::kMany && should_retry(status, deadline, *channels_[current_]));
    throw_if_failed(status);
    return response;
  }

  // `on_message` advances the position in `request`, so that a new attempt resumes there.
  template <typename Message>
  void watch(const std::string& method, const MessageLite& request,
             const std::function<bool(const Message&)>& on_message) const {
    grpc::Status status;
    do {
      // A watch has no deadline, so first check with a call that has one that the controller
      // answers.
      find_controller();
      Attempt attempt(channels_[current_], method, request, std::nullopt);
      for (Message message; attempt.read(message);) {
        if (!on_message(message)) return;
      }
      status = attempt.finish();
    } while (should_retry(status, Clock::time_point::max(), *channels_[current_]));
    throw_if_failed(status);
  }

 private:
  void find_controller() const {
    v1::ListAllocationsRequest probe;
    probe.set_page_size(1);
    ask<v1::ListAllocationsResponse>("ListAllocations", probe);
  }

  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  mutable std::atomic<size_t> current_ = 0;
  milliseconds patience_;
};

Client::Client(const ClientOptions& options) : connection_(std::make_unique<Connection>(options)) {}
Client::Client(Client&& other) noexcept = default;
Client& Client::operator=(Client&& other) noexcept = default;
Client::~Client() = default;

v1::CreateAllocationResponse Client::create_allocation(v1::CreateAllocationRequest request) const {
  return connection_->ask<v1::CreateAllocationResponse>("CreateAllocation",
                                                        with_key(std::move(request)));
}

v1::SubmitJobResponse Client::submit_job(v1::SubmitJobRequest request) const {
  return connection_->ask<v1::SubmitJobResponse>("SubmitJob", with_key(std::move(request)));
}

v1::SignalJobResponse Client::signal_job(const v1::SignalJobRequest& request) const {
  return connection_->ask<v1::SignalJobResponse>("SignalJob", request, Connection::Tries::kOne);
}

v1::ReleaseAllocationResponse Client::release_allocation(
    const v1::ReleaseAllocationRequest& request) const {
  return connection_->ask<v1::ReleaseAllocationResponse>("ReleaseAllocation", request);
}

v1::ListAllocationsResponse Client::list_allocations(
    const v1::ListAllocationsRequest& request) const {
  return connection_->ask<v1::ListAllocationsResponse>("ListAllocations", request);
}

v1::ResizeAllocationResponse Client::resize_allocation(
    const v1::ResizeAllocationRequest& request) const {
  return connection_->ask<v1::ResizeAllocationResponse>("ResizeAllocation", request);
}

v1::RenewAllocationResponse Client::renew_allocation(
    const v1::RenewAllocationRequest& request) const {
  return connection_->ask<v1::RenewAllocationResponse>("RenewAllocation", request);
}

v1::ListUsageResponse Client::list_usage(const v1::ListUsageRequest& request) const {
  return connection_->ask<v1::ListUsageResponse>("ListUsage", request);
}

v1::PlanJobResponse Client::plan_job(const v1::PlanJobRequest& request) const {
  return connection_->ask<v1::PlanJobResponse>("PlanJob", request);
}

v1::GetJobResponse Client::get_job(const v1::GetJobRequest& request) const {
  return connection_->ask<v1::GetJobResponse>("GetJob", request);
}

v1::ListRanksResponse Client::list_ranks(const v1::ListRanksRequest& request) const {
  return connection_->ask<v1::ListRanksResponse>("ListRanks", request);
}

v1::ListJobsResponse Client::list_jobs(const v1::ListJobsRequest& request) const {
  return connection_->ask<v1::ListJobsResponse>("ListJobs", request);
}

v1::CancelJobResponse Client::cancel_job(const v1::CancelJobRequest& request) const {
  return connection_->ask<v1::CancelJobResponse>("CancelJob", request);
}

v1::ReadOutputResponse Client::read_output(const v1::ReadOutputRequest& request) const {
  return connection_->ask<v1::ReadOutputResponse>("ReadOutput", request);
}

v1::RemoveOutputResponse Client::remove_output(const v1::RemoveOutputRequest& request) const {
  return connection_->ask<v1::RemoveOutputResponse>("RemoveOutput", request);
}

v1::SampleStacksResponse Client::sample_stacks(const v1::SampleStacksRequest& request) const {
  return connection_->ask<v1::SampleStacksResponse>("SampleStacks", request);
}

v1::SampleUsageResponse Client::sample_usage(const v1::SampleUsageRequest& request) const {
  return connection_->ask<v1::SampleUsageResponse>("SampleUsage", request);
}

v1::ListNodesResponse Client::list_nodes(const v1::ListNodesRequest& request) const {
  return connection_->ask<v1::ListNodesResponse>("ListNodes", request);
}

v1::DrainNodesResponse Client::drain_nodes(const v1::DrainNodesRequest& request) const {
  return connection_->ask<v1::DrainNodesResponse>("DrainNodes", request);
}

v1::ForgetNodesResponse Client::forget_nodes(const v1::ForgetNodesRequest& request) const {
  return connection_->ask<v1::ForgetNodesResponse>("ForgetNodes", request);
}

void Client::watch_job(v1::WatchJobRequest request,
                       const std::function<bool(const v1::JobEvent&)>& on_event) const {
  connection_->watch<v1::JobEvent>("WatchJob", request, [&](const v1::JobEvent& event) {
    request.set_offset(event.offset() + 1);
    return on_event(event);
  });
}

void Client::watch_output(v1::WatchOutputRequest request,
                          const std::function<bool(const v1::NodeOutput&)>& on_output) const {
  connection_->watch<v1::NodeOutput>("WatchOutput", request, [&](const v1::NodeOutput& output) {
    (*request.mutable_offsets())[output.node()] = output.next_offset();
    return on_output(output);
  });
}

void Client::watch_cluster(v1::WatchClusterRequest request,
                           const std::function<bool(const v1::ClusterEvent&)>& on_event) const {
  connection_->watch<v1::ClusterEvent>("WatchCluster", request, [&](const v1::ClusterEvent& event) {
    request.set_offset(event.offset() + 1);
    return on_event(event);
  });
}

v1::JobResult Client::wait_for_job(uint64_t job) const {
  v1::WatchJobRequest request;
  v1::JobResult result;
  do {
    request.set_job(job);
    result.Clear();
    watch_job(request, [&](const v1::JobEvent& event) {
      if (event.has_ended()) result = event.ended();
      return !event.has_ended();
    });
    job = result.next_job();
  } while (job != 0);
  return result;
}

std::vector<v1::RankStatus> Client::all_ranks(uint64_t job) const {
  v1::ListRanksRequest request;
  request.set_job(job);
  std::vector<v1::RankStatus> ranks;
  do {
    const v1::ListRanksResponse page = list_ranks(request);
    ranks.insert(ranks.end(), page.ranks().begin(), page.ranks().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ranks;
}

void Client::read_all_output(uint64_t job,
                             const std::function<void(const v1::Output&)>& on_output) const {
  v1::WatchJobRequest so_far;
  so_far.set_job(job);
  so_far.set_no_follow(true);
  uint32_t nodes = 0;
  watch_job(so_far, [&](const v1::JobEvent& event) {
    nodes = event.planned().nodes_size();
    return !event.has_planned();
  });
  for (uint32_t node = 0; node < nodes; ++node) {
    v1::ReadOutputRequest request;
    request.set_job(job);
    request.set_node(node);
    for (bool more = true; more;) {
      const v1::ReadOutputResponse response = read_output(request);
      for (const v1::Output& output : response.output()) on_output(output);
      more = !response.end() && response.next_offset() != request.offset();
      request.set_offset(response.next_offset());
    }
  }
}

}  // namespace rankd
