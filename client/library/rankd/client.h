// A C++17 client of rankctld's API, for resource managers. api.md, in the documentation, describes
// the calls, and rankd/v1/*.proto their fields. This header is a stable interface: a program that
// compiles against it will also compile against later releases.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "rankd/v1/requests.pb.h"

namespace rankd {

// The gRPC status codes that rankctld and the library give, with gRPC's numbers.
enum class ApiCode {
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
};

// The exception that every failed call throws. what() is a sentence for people.
class ApiError : public std::runtime_error {
 public:
  ApiError(ApiCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  // The code may be any of gRPC's, including ones that ApiCode does not list.
  ApiCode code() const { return code_; }

 private:
  ApiCode code_;
};

// Where the controller is, and how to authenticate to it.
struct ClientOptions {
  // The controller's HOST:PORT. Any of its names or addresses will do. If there are standby
  // controllers, list them all, separated by commas.
  std::string address;
  // Paths of PEM files: the cluster's authority, and a resource manager's certificate and key.
  std::string authority;
  std::string certificate;
  std::string key;
  // How long a call waits for an answer, and keeps retrying while the controller is unavailable.
  std::chrono::milliseconds patience = std::chrono::seconds(60);
};

// Owns the connection to a controller. Calls block, and any number of threads may make them at
// once. Every call except signal_job() survives a restart of the controller or a standby's
// takeover, by retrying.
class Client {
 public:
  // Reads the certificate files. The connection is made by the first call.
  explicit Client(const ClientOptions& options);
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  // The API's own methods. A request without an idempotency key gets a random one, which makes the
  // library's retries safe. Supply your own key to make a retry safe across a restart of your
  // program too.
  v1::CreateAllocationResponse create_allocation(v1::CreateAllocationRequest request) const;
  v1::ReleaseAllocationResponse release_allocation(
      const v1::ReleaseAllocationRequest& request) const;
  v1::ResizeAllocationResponse resize_allocation(const v1::ResizeAllocationRequest& request) const;
  v1::RenewAllocationResponse renew_allocation(const v1::RenewAllocationRequest& request) const;
  v1::ListAllocationsResponse list_allocations(const v1::ListAllocationsRequest& request) const;

  v1::SubmitJobResponse submit_job(v1::SubmitJobRequest request) const;
  v1::PlanJobResponse plan_job(const v1::PlanJobRequest& request) const;
  v1::GetJobResponse get_job(const v1::GetJobRequest& request) const;
  v1::ListRanksResponse list_ranks(const v1::ListRanksRequest& request) const;
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request) const;
  // Tried once, because a second try could deliver the signal twice.
  v1::SignalJobResponse signal_job(const v1::SignalJobRequest& request) const;
  v1::CancelJobResponse cancel_job(const v1::CancelJobRequest& request) const;
  v1::ReadOutputResponse read_output(const v1::ReadOutputRequest& request) const;
  v1::RemoveOutputResponse remove_output(const v1::RemoveOutputRequest& request) const;
  v1::SampleStacksResponse sample_stacks(const v1::SampleStacksRequest& request) const;
  v1::SampleUsageResponse sample_usage(const v1::SampleUsageRequest& request) const;
  // Calls `on_event` with each of the job's events once, in order, until the last event or until
  // `on_event` returns false.
  void watch_job(v1::WatchJobRequest request,
                 const std::function<bool(const v1::JobEvent&)>& on_event) const;
  // Like watch_job(), these deliver each message once, and resume at the right place after an
  // outage.
  void watch_output(v1::WatchOutputRequest request,
                    const std::function<bool(const v1::NodeOutput&)>& on_output) const;
  void watch_cluster(v1::WatchClusterRequest request,
                     const std::function<bool(const v1::ClusterEvent&)>& on_event) const;
  v1::ListUsageResponse list_usage(const v1::ListUsageRequest& request) const;

  v1::ListNodesResponse list_nodes(const v1::ListNodesRequest& request) const;
  v1::DrainNodesResponse drain_nodes(const v1::DrainNodesRequest& request) const;
  v1::ForgetNodesResponse forget_nodes(const v1::ForgetNodesRequest& request) const;

  // Waits for the end of the job's last attempt, however long that takes.
  v1::JobResult wait_for_job(uint64_t job) const;
  // Fetches every page of list_ranks(), and joins them.
  std::vector<v1::RankStatus> all_ranks(uint64_t job) const;
  // Delivers the output that the job has written so far, one node after another.
  void read_all_output(uint64_t job, const std::function<void(const v1::Output&)>& on_output) const;

 private:
  class Connection;

  std::unique_ptr<const Connection> connection_;
};

}  // namespace rankd
