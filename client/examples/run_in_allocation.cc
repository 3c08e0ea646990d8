// What a resource manager does for one job: sets CPUs aside, runs a program on each of their cores,
// reports how it went, and gives them back.
//
//   run_in_allocation head:7460 certs/resource-manager/NAME alice n1:0-3 n2:4-7 -- ./program
#include <rankd/client.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

namespace v1 = rankd::v1;

namespace {

using Words = std::vector<std::string>;

uint64_t allocate(const rankd::Client& client, const std::string& user, const Words& places) {
  v1::CreateAllocationRequest request;
  request.mutable_allocation()->set_user(user);
  for (const std::string& place : places) {
    const size_t colon = place.find(':');
    v1::Allocation::Host& host = *request.mutable_allocation()->add_hosts();
    host.set_name(place.substr(0, colon));
    if (colon != std::string::npos) host.set_cpus(place.substr(colon + 1));
  }
  return client.create_allocation(request).allocation();
}

int run(const rankd::Client& client, const std::string& user, uint64_t allocation,
        const Words& argv) {
  v1::SubmitJobRequest request;
  request.set_user(user);
  request.set_allocation(allocation);
  request.mutable_spec()->set_directory(std::filesystem::current_path());
  request.mutable_spec()->add_environment("PATH=/usr/local/bin:/usr/bin:/bin");
  // Open MPI 5 does not start without one.
  request.mutable_spec()->add_environment("HOME=/");
  request.mutable_spec()->add_apps()->mutable_argv()->Add(argv.begin(), argv.end());
  const uint64_t job = client.submit_job(request).job();

  v1::WatchOutputRequest watch;
  watch.set_job(job);
  client.watch_output(watch, [](const v1::NodeOutput& message) {
    for (const v1::Output& output : message.output())
      (output.stream() == v1::STREAM_STDOUT ? std::cout : std::cerr) << output.data();
    return true;
  });
  const v1::JobResult result = client.wait_for_job(job);
  for (const v1::RankStatus& rank : client.all_ranks(job)) {
    std::cerr << "rank " << rank.rank() << " on " << rank.host() << ", CPUs "
              << rank.binding().cpus() << ": " << v1::Outcome_Name(rank.end().outcome()) << " "
              << rank.end().code() << "\n";
  }
  return result.exit_code();
}

int report(const rankd::ApiError& error) {
  std::cerr << "error " << static_cast<int>(error.code()) << ": " << error.what() << "\n";
  return 125;
}

}  // namespace

int main(int argc, char** argv) try {
  const Words words(argv + 1, argv + argc);
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (dashes - words.begin() < 4 || words.end() - dashes < 2) {
    std::cerr << "usage: run_in_allocation ADDRESS KEYS USER HOST[:CPUS]... -- PROGRAM [ARG...]\n";
    return 2;
  }
  rankd::ClientOptions options;
  options.address = words[0];
  options.authority = words[1] + "/authority.pem";
  options.certificate = words[1] + "/resource-manager.pem";
  options.key = words[1] + "/resource-manager.key";
  const rankd::Client client(options);

  const std::string& user = words[2];
  v1::ReleaseAllocationRequest release;
  release.set_allocation(allocate(client, user, {words.begin() + 3, dashes}));
  int code = 0;
  try {
    code = run(client, user, release.allocation(), {dashes + 1, words.end()});
  } catch (const rankd::ApiError& error) {
    code = report(error);
  }
  client.release_allocation(release);
  return code;
} catch (const rankd::ApiError& error) {
  return report(error);
}
