// library_user ADDRESSES KEYS: calls those methods of the C++ library that its example does not. It
// removes the output of job 1, and prints the cluster's events until an allocation that it has made
// and resized is released.
#include <iostream>

#include "rankd/client.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  namespace v1 = rankd::v1;
  const std::string keys = argv[2];
  const rankd::Client client({argv[1], keys + "/authority.pem", keys + "/resource-manager.pem",
                              keys + "/resource-manager.key"});
  v1::RemoveOutputRequest remove;
  remove.set_job(1);
  client.remove_output(remove);
  const auto allocate = [&] {
    v1::CreateAllocationRequest create;
    create.mutable_allocation()->set_lease_ms(600'000);
    create.mutable_allocation()->add_hosts()->set_name("n1");
    v1::ResizeAllocationRequest resize;
    resize.set_allocation(client.create_allocation(create).allocation());
    resize.add_hosts()->set_name("n2");
    client.resize_allocation(resize);
    v1::RenewAllocationRequest renew;
    renew.set_allocation(resize.allocation());
    std::cout << "leased " << (client.renew_allocation(renew).expiry_ns() > 0) << '\n';
  };
  client.watch_cluster({}, [&](const v1::ClusterEvent& event) {
    if (event.begun()) allocate();
    if (event.has_allocation())
      std::cout << "has " << event.allocation().hosts(0).name() << '\n' << std::flush;
    return !event.has_released_allocation();
  });
  std::cout << "jobs " << client.list_usage({}).usage(0).jobs() << '\n';
}
