// rankctl's commands. main.cc has the grammar that selects one. Each returns rankctl's exit code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/rankctl/job_filter.h"
#include "client/rankctl/listings.h"
#include "lib/base/core/result.h"
#include "lib/launch/personal/personal_cluster.h"
#include "lib/launch/personal/tether.h"

namespace rankd {

// The arguments of `rankctl certs`: which certificates to issue, renew or revoke.
struct CertificateOrder {
  // The controller's name, and then its other names and addresses.
  std::vector<std::string> controller;
  // `nodes` and `logins` are host lists.
  std::string nodes;
  std::string logins;
  std::string resource_manager;
  std::string read_only;
  std::vector<std::string> revoke;
  // The path of a revocation list.
  std::string list_to_send;
  int days = 5 * 365;
  bool renew = false;
};

// Everything that a command line can say. Each command reads its own part.
struct Arguments {
  ListingFormat format() const {
    if (csv) return ListingFormat::kCsv;
    return json ? ListingFormat::kJson : ListingFormat::kTable;
  }

  std::optional<std::string> folder;
  bool standalone = false;
  bool json = false;
  bool html = false;
  bool csv = false;
  ClusterShape shape;
  std::optional<std::string> rsh;
  TetherOptions tether;
  bool in_step = false;
  bool active_only = false;
  bool all_jobs = false;
  uint64_t job = 0;
  // The numbers and names of jobs, for the commands that accept several.
  std::vector<std::string> jobs;
  // The number or the name that `stacks` or `top` was given.
  std::optional<std::string> inspected;
  JobFilter filter;
  bool tag_output = false;
  bool timestamp_output = false;
  std::string signal;
  bool force = false;
  // `ranks` is an id list. `rank` is the one rank of `exec`.
  std::string ranks;
  uint32_t rank = 0;
  // An id list of a sweep's tasks.
  std::string tasks;
  bool all_threads = false;
  bool all_frames = false;
  bool pty = false;
  std::vector<std::string> command;
  std::string hosts;
  std::string reason;
  CertificateOrder certificates;
  std::string period = "month";
  std::string file;
};

Result<int> run_up(const Arguments& arguments);
Result<int> run_down(const Arguments& arguments);
Result<int> run_relay(const Arguments& arguments);
Result<int> run_keeper(const Arguments& arguments);
Result<int> run_tether(const Arguments& arguments);
Result<int> run_nodes(const Arguments& arguments);
Result<int> run_jobs(const Arguments& arguments);
Result<int> run_show(const Arguments& arguments);
Result<int> run_wait(const Arguments& arguments);
Result<int> run_attach(const Arguments& arguments);
Result<int> run_signal(const Arguments& arguments);
Result<int> run_cancel(const Arguments& arguments);
Result<int> run_remove_output(const Arguments& arguments);
Result<int> run_stacks(const Arguments& arguments);
Result<int> run_top(const Arguments& arguments);
Result<int> run_exec(const Arguments& arguments);
Result<int> run_drain(const Arguments& arguments);
Result<int> run_resume(const Arguments& arguments);
Result<int> run_forget(const Arguments& arguments);
Result<int> run_allocations(const Arguments& arguments);
Result<int> run_usage(const Arguments& arguments);
Result<int> run_backup(const Arguments& arguments);
Result<int> run_erase_environments(const Arguments& arguments);
Result<int> run_certs(const Arguments& arguments);

}  // namespace rankd
