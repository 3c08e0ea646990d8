// Finding network cards, and choosing among them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "lib/model/placement/nic_variables.h"
#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

// A machine of 2 packages, each of 2 NUMA nodes of 2 cores, whose cards are files as in sysfs.
class Nics : public testing::Test {
 protected:
  // `place` is the card's path under /sys/devices. Gives the folder of the class's entry.
  std::string add_card(const std::string& entry, const std::string& place, std::string_view cpus) {
    const std::string folder = "sys/class/" + entry;
    root.write("sys/devices/" + place + "/local_cpulist", cpus);
    make_directories(folder).value();
    std::filesystem::create_directory_symlink(root.path() + "/sys/devices/" + place,
                                              folder + "/device");
    return folder;
  }
  std::string next_place() { return fmt::format("pci0000:{0:02x}/0000:{0:02x}:00.0", ++buses); }

  std::string add_rdma(const std::string& name, std::string_view cpus,
                       const std::string& place = "") {
    const std::string folder =
        add_card("infiniband/" + name, place.empty() ? next_place() : place, cpus);
    root.write(folder + "/node_type", "1: CA\n");
    set_port(folder + "/ports/1", "InfiniBand", 200);
    return folder;
  }
  void set_port(const std::string& port, std::string_view layer, int gigabits,
                std::string_view state = "4: ACTIVE\n") {
    root.write(port + "/link_layer", layer);
    root.write(port + "/rate", fmt::format("{} Gb/sec (4X HDR)\n", gigabits));
    root.write(port + "/state", state);
  }
  std::string add_interface(const std::string& name, std::string_view cpus, int megabits,
                            const std::string& place = "") {
    const std::string folder = add_card("net/" + name, place.empty() ? next_place() : place, cpus);
    root.write(folder + "/operstate", "up\n");
    root.write(folder + "/speed", std::to_string(megabits));
    return folder;
  }
  void add_gpu(std::string_view cpus, const std::string& place = "") {
    root.write("sys/devices/" + place + "/class", "");
    gpus.push_back({.number = Gpu(gpus.size()),
                    .near_cpus = cpu_set(cpus),
                    .bridges = bridges_above("sys/devices/" + place)});
  }

  // The machine as the controller hears of it.
  ClusterOffer offer() const {
    const Machine node = Topology::from_description("package:2 l3:2 [numa] core:2 pu:1", gpus, {},
                                                    find_nics(root.path()))
                             .value();
    const Machine copy = Topology::from_xml(node->to_xml()).value();
    EXPECT_EQ(copy->nics(), node->nics());
    return cluster_of(copy, 1);
  }
  v1::Plan plan(const std::string& line) const {
    return plan_line(line + " --nic nearest", offer()).value();
  }
  static std::string cards_in(const v1::Plan& plan) {
    std::string text;
    for (const auto& [rank, placed] : by_rank(plan))
      text += " " + (placed.binding->nics().empty() ? "-" : placed.binding->nics());
    return text.substr(1);
  }
  std::string cards(const std::string& line) const { return cards_in(plan(line)); }
  std::string variables(const std::string& line) const {
    const v1::Plan made = plan(line);
    std::string text;
    for (const std::string& entry : by_rank(made)[0].binding->nic_environment())
      text += " " + entry;
    return std::string(trim(text));
  }

  ScratchFolder root;
  std::vector<GpuDevice> gpus;
  int buses = 0;
};

TEST_F(Nics, AreSpreadEvenlyOverTheRanksNearThem) {
  add_rdma("mlx5_0", "0-3");
  add_rdma("mlx5_1", "0-3");
  add_rdma("mlx5_2", "7");
  add_rdma("mlx5_3", "5");
  EXPECT_EQ(cards("-n 8"), "mlx5_0 mlx5_0 mlx5_1 mlx5_1 mlx5_3 mlx5_3 mlx5_2 mlx5_2");
  EXPECT_EQ(cards("-n 2 --map-by package"), "mlx5_0,mlx5_1 mlx5_2,mlx5_3");
  EXPECT_EQ(cards("-n 4 --bind-to none"), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
  EXPECT_EQ(cards("-n 1 app : -n 1"), "mlx5_0 mlx5_1");
  EXPECT_EQ(variables("-n 2 --map-by package"),
            "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1 NCCL_IB_HCA==mlx5_0:1,mlx5_1:1 "
            "FI_VERBS_DEVICE_NAME=mlx5_0 PSM3_NIC=mlx5_0");
  EXPECT_EQ(cards_in(plan_line("-n 2", offer()).value()), "- -");
  EXPECT_EQ(cards_in(plan_line("-n 2 --nic none", offer()).value()), "- -");
}

TEST_F(Nics, OnAGpusOwnSwitchComeBeforeThoseOfItsNumaNode) {
  const std::string bridge = "pci0000:80/0000:80:01.0/0000:81:00.0/";
  add_rdma("mlx5_0", "0-1");
  add_rdma("mlx5_1", "0-1", "pci0000:80/0000:80:02.0/0000:90:00.0");
  add_rdma("mlx5_2", "0-1", bridge + "0000:82:01.0/0000:84:00.0");
  add_rdma("mlx5_3", "6-7");
  add_gpu("0-1", bridge + "0000:82:00.0/0000:83:00.0");
  add_gpu("4-5", "pci0000:c0/0000:c0:01.0/0000:c1:00.0");
  EXPECT_EQ(cards("--gpus-per-rank 1"), "mlx5_2 mlx5_3");
  EXPECT_EQ(cards("--gpus-per-rank 2"), "mlx5_2,mlx5_3");
  EXPECT_EQ(cards("--ranks-per-gpu 2"), "mlx5_2 mlx5_2 mlx5_3 mlx5_3");
}

TEST_F(Nics, AreSpreadOverASweepsTasksToo) {
  add_rdma("mlx5_0", "0-3");
  add_rdma("mlx5_1", "0-3");
  add_gpu("0-3");
  add_gpu("0-3");
  ClusterOffer node = offer();
  EXPECT_EQ(start_task("-n 1 --nic nearest", node), "n1: 0/nic:mlx5_0");
  EXPECT_EQ(start_task("-n 1 --nic nearest", node), "n1: 1/nic:mlx5_1");
  node = offer();
  EXPECT_EQ(start_task("-n 1 --nic nearest --gpus-per-rank 1", node), "n1: 0-1/gpu:0/nic:mlx5_0");
  EXPECT_EQ(start_task("-n 1 --nic nearest --gpus-per-rank 1", node), "n1: 2-3/gpu:1/nic:mlx5_1");
  node = offer();
  EXPECT_EQ(start_task("-n 1 --nic nearest --cpus-per-rank 4", node), "n1: 0-3/nic:mlx5_0,mlx5_1");
}

TEST_F(Nics, OfManagementNetworksAndThoseThatAreDownAreNeverChosen) {
  root.write(add_rdma("mlx5_0", "0-1") + "/device/infiniband_verbs/uverbs0/dev", "");
  root.write("dev/infiniband/uverbs0", "");
  root.write(add_rdma("mlx5_4", "4-7") + "/device/infiniband_verbs/uverbs4/dev", "");
  set_port(add_rdma("mlx5_1", "2-3") + "/ports/1", "InfiniBand", 200, "1: DOWN\n");
  set_port(add_rdma("mlx5_2", "4-7") + "/ports/1", "Ethernet", 25);
  set_port(add_rdma("mlx5_3", "4-7") + "/ports/1", "InfiniBand", 40);
  add_interface("test0", "4-7", 1000);
  const v1::Plan made = plan("-n 4 --map-by numa");
  EXPECT_EQ(cards_in(made), "mlx5_0 mlx5_0 - -");
  EXPECT_THAT(by_rank(made)[2].binding->nic_environment(), testing::IsEmpty());
  EXPECT_THAT(made.notices(), testing::ElementsAre(testing::HasSubstr("is near ranks 2-3")));
}

TEST_F(Nics, AreNamedByPortAndNeverByAnAmbiguousPrefix) {
  const std::string card = add_rdma("mlx4_1", "0-3");
  set_port(card + "/ports/1", "InfiniBand", 10, "2: INIT\n");
  set_port(card + "/ports/2", "InfiniBand", 56);
  set_port(add_rdma("mlx4_10", "4-7") + "/ports/1", "InfiniBand", 56);
  EXPECT_EQ(cards("-n 1"), "mlx4_1:2");
  EXPECT_EQ(variables("-n 1"), "UCX_NET_DEVICES=mlx4_1:2 NCCL_IB_HCA==mlx4_1:2 PSM3_NIC=mlx4_1");
}

TEST_F(Nics, OfSlingshotAndEfaHaveTheirOwnVariables) {
  const std::string slingshot = add_interface("hsn0", "0-7", 200'000);
  root.write(slingshot + "/device/cxi/cxi2/dev", "");
  EXPECT_EQ(cards("-n 1"), "hsn0");
  EXPECT_EQ(
      variables("-n 1"),
      "FI_CXI_DEVICE_NAME=cxi2 UCX_NET_DEVICES=hsn0 NCCL_SOCKET_IFNAME==hsn0 FI_TCP_IFACE=hsn0");
  remove_tree(slingshot);
  for (const char* name : {"rdmap16s27", "rdmap32s27"})
    root.write(add_rdma(name, "0-7") + "/device/vendor", "0x1d0f\n");
  EXPECT_EQ(variables("-n 1"), "FI_EFA_IFACE=rdmap16s27,rdmap32s27");
}

TEST_F(Nics, OfEthernetServeAMachineWithNoFabric) {
  root.write(add_rdma("irdma0", "0-7") + "/node_type", "4: RNIC\n");
  add_interface("test0", "0-7", 1000);
  add_interface("test1", "0-7", 100'000);
  root.write(add_interface("test2", "0-7", 100'000) + "/operstate", "down\n");
  add_interface("test3", "0-7", 100'000, "pci0000:70/0000:70:14.0/usb1/1-1");
  add_interface("te\"st,4", "0-7", 100'000);
  root.write("sys/class/net/bridge0/operstate", "up\n");
  EXPECT_EQ(variables("-n 1"),
            "UCX_NET_DEVICES=test1 NCCL_SOCKET_IFNAME==test1 FI_TCP_IFACE=test1");
}

TEST_F(Nics, YieldToTheUsersVariablesButNotToAnEnclosingRanks) {
  add_rdma("mlx5_0", "0-7");
  const v1::Plan made = plan("UCX_NET_DEVICES=all FI_VERBS_IFACE=ib1 -n 1");
  EXPECT_THAT(made.notices(),
              testing::ElementsAre(testing::StartsWith("FI_VERBS_IFACE, UCX_NET_DEVICES are set")));
  Environment environment;
  environment.put_all(std::array{"UCX_NET_DEVICES=all", "FI_VERBS_IFACE=ib1"});
  set_nic_variables(made.bindings(0), environment);
  EXPECT_EQ(environment.get("UCX_NET_DEVICES"), "all");
  EXPECT_EQ(environment.get("NCCL_IB_HCA"), "=mlx5_0:1");
  EXPECT_FALSE(environment.get("FI_VERBS_DEVICE_NAME"));
  environment.set("PSM3_NIC", "any");
  drop_enclosing_nic_variables(environment);
  EXPECT_THAT(environment.entries(),
              testing::ElementsAre("FI_VERBS_IFACE=ib1", "PSM3_NIC=any", "UCX_NET_DEVICES=all"));
}

// A PCI function as lstopo saves it, under a host bridge of its own.
std::string listed_card(int bus, std::string_view type, std::string_view devices) {
  return fmt::format(
      R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{0:02x}-{0:02x}]">)"
      R"(<object type="PCIDev" pci_busid="0000:{0:02x}:00.0" pci_type="{1} [0000:0000] 00" )"
      R"(pci_link_speed="16.0">{2}</object></object>)",
      bus, type, devices);
}

TEST_F(Nics, AreReadFromLstoposXml) {
  const auto first_binding = [](const std::string& listed) {
    std::string xml = machine("flat")->to_xml();
    xml.insert(xml.rfind("</object>"),
               listed + listed_card(9, "0200 [8086:1537]",
                                    R"(<object type="OSDev" name="eno1" osdev_type="2"/>)"));
    const v1::Plan made =
        plan_line("-n 1 --nic nearest", cluster_of(Topology::from_xml(xml).value(), 1)).value();
    return made.bindings(0).nics() + " " + made.bindings(0).nic_environment(0);
  };
  EXPECT_EQ(first_binding(""), "eno1 UCX_NET_DEVICES=eno1");
  EXPECT_EQ(first_binding(listed_card(1, "0200 [17db:0501]",
                                      R"(<object type="OSDev" name="hsn0" osdev_type="2"/>)"
                                      R"(<object type="OSDev" name="cxi1" osdev_type="2"/>)")),
            "hsn0 FI_CXI_DEVICE_NAME=cxi1");
  EXPECT_EQ(
      first_binding(listed_card(
          1, "0207 [15b3:1019]",
          R"(<object type="OSDev" name="ib0" osdev_type="2"/>)"
          R"(<object type="OSDev" name="mlx4_0" osdev_type="3">)"
          R"(<info name="Port1State" value="1"/><info name="Port2State" value="4"/></object>)")),
      "mlx4_0:2 UCX_NET_DEVICES=mlx4_0:2");
}

// The files are eas-tioga.xml and coral-lassen.xml from the folder topo-xml of LLNL's mpibind.
TEST_F(Nics, OfRealMachinesAreAllPutToUse) {
  const char* folder = std::getenv("RANKD_REAL_TOPOLOGIES");
  if (folder == nullptr) GTEST_SKIP() << "RANKD_REAL_TOPOLOGIES names no folder";
  const auto cards_on = [&](std::string_view name, const std::string& line = "--gpus-per-rank 1") {
    const std::string xml = read_file(fmt::format("{}/{}.xml", folder, name)).value();
    return cards_in(
        plan_line(line + " --nic nearest", cluster_of(Topology::from_xml(xml).value(), 1)).value());
  };
  EXPECT_EQ(cards_on("real-tioga-64x2-8gpu"), "hsi0 hsi0 hsi1 hsi1 hsi2 hsi2 hsi3 hsi3");
  EXPECT_EQ(cards_on("real-tioga-64x2-8gpu", "-n 8 --map-by l3cache"),
            "hsi2 hsi2 hsi1 hsi1 hsi3 hsi3 hsi0 hsi0");
  EXPECT_EQ(cards_on("real-lassen-2x20x4-4gpu"), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
}

}  // namespace
}  // namespace rankd
