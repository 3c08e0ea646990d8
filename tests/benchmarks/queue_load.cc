// queue_load FOLDER COUNT: submits jobs of one rank to the personal cluster in FOLDER, over gRPC.
#include <rankd/client.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

// The controller commits together the requests that come together.
constexpr int kSubmitters = 32;

void submit_jobs(const std::string& folder, int count) {
  std::string address;
  std::ifstream(folder + "/controller/address") >> address;
  const std::string keys = folder + "/certs/resource-manager/owner/";
  const rankd::Client client({address, keys + "authority.pem", keys + "resource-manager.pem",
                              keys + "resource-manager.key"});
  std::atomic<int> left = count;
  const auto submit_some = [&] {
    for (int number = 0; (number = left--) > 0;) {
      rankd::v1::SubmitJobRequest request;
      request.mutable_spec()->set_directory("/");
      rankd::v1::App& app = *request.mutable_spec()->add_apps();
      app.add_argv("/bin/true");
      app.add_argv(std::to_string(number));
      app.mutable_placement()->set_size(1);
      (void)client.submit_job(request);
    }
  };
  std::vector<std::jthread> submitters(kSubmitters);
  for (std::jthread& submitter : submitters) submitter = std::jthread(submit_some);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: queue_load FOLDER COUNT\n";
    return 2;
  }
  submit_jobs(argv[1], std::stoi(argv[2]));
}
