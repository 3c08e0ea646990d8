#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/model/formats/host_file.h"
#include "lib/model/formats/rankfile.h"
#include "lib/model/formats/scheduler.h"
#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> lines_of(std::string text,
                                  TextFile::Syntax syntax = TextFile::Syntax::kPlain) {
  std::vector<std::string> lines;
  const auto keep = [&](std::string_view line, size_t number) -> Result<> {
    lines.push_back(fmt::format("{}:{}", number, line));
    return {};
  };
  TextFile("file", std::move(text)).for_each_line(keep, syntax).value();
  return lines;
}

template <typename T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string as_utf16(std::string_view ascii) {
  std::string text = "\xff\xfe";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

TEST(TextFile, NumbersLinesAndDropsWhatEditorsAdd) {
  EXPECT_THAT(lines_of("\xef\xbb\xbf a \r\n\n# b\rc#d\n\te"), ElementsAre("1:a", "4:c", "5:e"));
  EXPECT_THAT(lines_of(as_utf16("a\r\nb") + std::string("\xe9\0\x3d\xd8\0\xde", 6)),
              ElementsAre("1:a", "2:b\u00e9\U0001f600"));
}

TEST(TextFile, NamesTheByteAtWhichUtf16IsDamaged) {
  const auto ignore = [](std::string_view /*line*/, size_t /*number*/) { return Result<>(); };
  for (const std::string& damage : {std::string("\x3d\xd8z\0", 4), std::string("z")}) {
    EXPECT_EQ(error_of(TextFile("hosts", as_utf16("n1") + damage).for_each_line(ignore)),
              "hosts: its UTF-16 is damaged at byte 6; save the file as UTF-8");
  }
}

TEST(TextFile, ReadsCommentsAndContinuationsAsAShellDoes) {
  EXPECT_THAT(lines_of("a \\\r\n b # c\nd#e '#' \"f #\" \\# g\n'h\\'\ni", TextFile::Syntax::kShell),
              ElementsAre("1:a  b", "3:d#e '#' \"f #\" \\# g", "4:'h\\'", "5:i"));
}

TEST(Formats, GiveOnePlanHoweverAFileWasSaved) {
  struct Sample {
    std::string_view line;
    std::string text;
    std::string_view plan;
  };
  const ScratchFolder folder;
  const ClusterOffer offer = cluster_of(machine("flat"), 2);
  for (const Sample& sample : {
           Sample{"-f file", "n2 slots=2 max_slots=4\nn1:1\n", "n2: 0 1 n1: 0"},
           Sample{"-rf file", "rank 1=n1 slot=1:0,2\nrank 0=n2 slot=2-3\n", "n2: 2-3 n1: 4,6"},
           Sample{"LSB_AFFINITY_HOSTFILE=file", "n2 1,2 0 1\nn1 5\n", "n2: 1-2/bind:0 n1: 5"},
           Sample{"PBS_NODEFILE=file", "n2\nn2\nn1\n", "n2: 0 1 n1: 0"},
           Sample{"PE_HOSTFILE=file", "n2 2 q 0,1:1,1\n", "n2: 1 5"},
           Sample{"PE_HOSTFILE=file", "n2 2 q 0:1,1:1\n", "n2: 1 5"},
           Sample{"PE_HOSTFILE=file", "n2 1 q 1:1\n", "n2: 5"},
       }) {
    const std::string& clean = sample.text;
    std::string upper = clean;
    for (char& c : upper) c = static_cast<char>(std::toupper(c));
    for (const std::string& text :
         {clean, upper, "\xef\xbb\xbf" + clean, as_utf16(clean), clean.substr(0, clean.size() - 1),
          replace_all(clean, "\n", "\r\n"), replace_all(clean, "\n", "\r"),
          replace_all(clean, "\n", " # note\n\n\t"), replace_all(clean, " ", "\t "),
          replace_all(clean, " ", "\u00a0"), replace_all(clean, "=", " = "),
          replace_all(clean, ",", ", ")}) {
      folder.write("file", text);
      EXPECT_EQ(summary(plan_line(sample.line, offer)), sample.plan) << text;
    }
  }
}

TEST(HostFile, RefusesABadLineByFileLineAndCause) {
  const auto error = [](const std::string& line) {
    return error_of(parse_host_file(TextFile("hosts", "n0\n\n" + line)));
  };
  EXPECT_EQ(error("n1 slots=two"), "hosts:3: \"slots=two\" is not a number");
  EXPECT_THAT(error("n1 slots=4 max_slots=2"), HasSubstr("hosts:3: max_slots=2 is below slots=4"));
  EXPECT_THAT(error("n1:2 slots=3"), HasSubstr("contradicts"));
  EXPECT_THAT(error("n1 slot_count=3"), HasSubstr("is unknown"));
  EXPECT_THAT(error("n1 n2"), HasSubstr("its own line"));
  EXPECT_THAT(error("n1:"), HasSubstr("no count"));
  EXPECT_THAT(error("n1:-2"), HasSubstr("whole number"));
  EXPECT_THAT(error("-oProxyCommand"), HasSubstr("is not a host name"));
  EXPECT_THAT(error("n[1-9999999999]"), HasSubstr("more than 1000000 hosts"));
  EXPECT_THAT(error("rank 0=n1 slot=0"), HasSubstr("--rankfile"));
  EXPECT_THAT(error(std::string("n\0", 2)), HasSubstr("NUL"));
  EXPECT_EQ(error_of(parse_host_file(TextFile("hosts", "# none\n"))),
            "hosts: it names no host that has a slot");
}

TEST(HostFile, ReadsRangesAndAddresses) {
  std::vector<std::string> hosts;
  const TextFile file(
      "hosts", "r[1-2]b[09-10] 2\n10.0.0.1:3\nfe80::1 slots=4\n[fe80::2]:5\nn1:6:ifhn=n1-ib\n");
  const HostEntries entries = parse_host_file(file).value();
  hosts.reserve(entries.hosts.size());
  for (const v1::Host& host : entries.hosts)
    hosts.push_back(fmt::format("{} {}", host.name(), host.slots()));
  EXPECT_THAT(hosts, ElementsAre("r1b09 2", "r1b10 2", "r2b09 2", "r2b10 2", "10.0.0.1 3",
                                 "fe80::1 4", "fe80::2 5", "n1 6"));
}

TEST(Rankfile, RefusesABadLineByFileLineAndCause) {
  const auto error = [](const std::string& line) {
    return error_of(
        parse_rankfile(TextFile("ranks", "rank 0=n1 slot=0\n" + line), SlotNumbers::kLogicalCores));
  };
  EXPECT_EQ(error("rank 0=n2 slot=1"), "ranks:2: rank 0 is already placed on line 1");
  EXPECT_EQ(error("rank 4000000=n1 slot=1"), "ranks: rank 1 has no line");
  EXPECT_EQ(error("rank one=n1 slot=1"), "ranks:2: \"one\" is not a number");
  EXPECT_THAT(error("rank 1=n1"), HasSubstr("ranks:2: \"rank 1=n1\" is not of the form"));
  EXPECT_THAT(error("rank 1=n1 core=1"), HasSubstr("is not slot=LIST"));
  EXPECT_THAT(error("rank 1=n1 slot=0-4000000000"), HasSubstr("above the limit"));
  for (const char* list : {"", "3-1", "1,,2", "1 2", "1:", ":1", "0:0:0", "1;"}) {
    EXPECT_THAT(error(std::string("rank 1=n1 slot=") + list), HasSubstr("ranks:2: ")) << list;
  }
}

TEST(Scheduler, RefusesAnAllocationThatItCannotRead) {
  const auto error = [](std::string_view line) { return error_of(request(line)); };
  EXPECT_THAT(error("LSB_MCPU_HOSTS=a~2~b"), HasSubstr("LSB_MCPU_HOSTS: it is not pairs"));
  EXPECT_THAT(error("SLURM_JOB_NODELIST=n[1-3] SLURM_TASKS_PER_NODE=2(x2)"),
              HasSubstr("has counts for 2 hosts, but SLURM_JOB_NODELIST names 3"));
  EXPECT_THAT(error("SLURM_JOB_NODELIST=n1 SLURM_TASKS_PER_NODE=1(x9999999999)"),
              HasSubstr("above the limit"));
  EXPECT_THAT(error("PBS_NODEFILE=/nonexistent"), HasSubstr("PBS_NODEFILE: "));
  EXPECT_THAT(error_of(parse_lsf_affinity_file(TextFile("lsf", "n1 0 0 3"))),
              HasSubstr("lsf:1: the memory policy"));
  EXPECT_THAT(error_of(parse_pe_hostfile(TextFile("pe", "n1 1 q 0,1:2"))),
              HasSubstr("pe:1: \"2\" is not a pair"));
}

TEST(Scheduler, IsFoundByItsListOfHosts) {
  Environment environment;
  environment.set("JOB_ID", "3");
  environment.set("PE_HOSTFILE", "");
  EXPECT_EQ(find_scheduler(environment), std::nullopt);
  environment.set("PBS_NODEFILE", "nodes");
  EXPECT_EQ(find_scheduler(environment), Scheduler::kPbs);
  environment.set("SLURM_JOB_NODELIST", "n1");
  EXPECT_EQ(find_scheduler(environment), Scheduler::kSlurm);
}

TEST(Topology, SurvivesItsOwnXml) {
  for (const char* name : {"smt", "hybrid", "nvidia", "amd", "intel"}) {
    const Machine original = machine(name);
    const Machine copy = Topology::from_xml(original->to_xml()).value();
    EXPECT_EQ(copy->to_xml(), original->to_xml());
    EXPECT_EQ(copy->objects(Topology::Level::kCore), original->objects(Topology::Level::kCore));
    EXPECT_EQ(copy->efficiency_cpus(), original->efficiency_cpus());
    ASSERT_EQ(copy->gpus(), original->gpus());
    for (const Gpu gpu : copy->gpus()) {
      EXPECT_EQ(copy->gpu_devices()[gpu.value].near_cpus,
                original->gpu_devices()[gpu.value].near_cpus);
      EXPECT_EQ(copy->gpu_devices()[gpu.value].vendor, original->gpu_devices()[gpu.value].vendor);
      EXPECT_EQ(copy->gpu_devices()[gpu.value].uuid, "");
    }
  }
  for (const char* line_end : {"\r\n", "\r"}) {
    EXPECT_TRUE(Topology::from_xml("\xef\xbb\xbf" +
                                   replace_all(machine("flat")->to_xml(), "\n", line_end)));
  }
  EXPECT_THAT(error_of(Topology::from_xml("<html/>")), HasSubstr("lstopo"));
}

TEST(Topology, CountsAGpuOnceWhicheverBackEndsListIt) {
  const std::string nvml = R"(<object type="OSDev" name="nvml0" osdev_type="1">)";
  const std::string others =
      R"(<object type="OSDev" name="cuda0" osdev_type="5"/><object type="OSDev" name="opencl0d0" osdev_type="5"/>)";
  EXPECT_EQ(Topology::from_xml(replace_all(machine("nvidia")->to_xml(), nvml, others + nvml))
                .value()
                ->gpu_devices()
                .size(),
            4);
}

TEST(Topology, DrawsABinding) {
  EXPECT_EQ(machine("flat")->draw_binding(cpu_set("1,4")), "[./B/./.][B/././.]");
  EXPECT_EQ(machine("hybrid")->draw_binding(cpu_set("1-3")), "[.B/BB/../..]");
}

TEST(Topology, DiscoversThisMachineAndLeavesTheEnvironmentAlone) {
  const std::vector<std::string> before = Environment::of_this_process().entries();
  const Machine here = Topology::discover(Topology::Devices::kFind).value();
  EXPECT_TRUE(here->cpus().contains(OsCpu(static_cast<uint32_t>(sched_getcpu()))));
  EXPECT_EQ(Topology::from_xml(here->to_xml()).value()->cpus(), here->cpus());
  EXPECT_EQ(Environment::of_this_process().entries(), before);
}

std::vector<std::string> gpus_under(const ScratchFolder& root) {
  std::vector<std::string> found;
  for (const GpuDevice& gpu : find_gpus(root.path())) {
    found.push_back(fmt::format("{} {} {}", gpu.number.value, gpu.near_cpus.to_string(), gpu.uuid));
  }
  return found;
}

TEST(Gpus, NvidiaCountsTheDevicesThatItMayOpenInBusOrder) {
  const ScratchFolder root;
  for (const auto& [address, minor] :
       {std::pair{"0000:c1:00.0", 0}, {"0000:1b:00.0", 2}, {"0000:43:00.0", 1}}) {
    root.write(fmt::format("proc/driver/nvidia/gpus/{}/information", address),
               fmt::format("Model: \t X\nGPU UUID: \t GPU-{0}\nDevice Minor: \t {0}\n", minor));
    root.write(fmt::format("sys/bus/pci/devices/{}/local_cpulist", address),
               fmt::format("{}\n", minor * 8));
    if (minor != 1) root.write(fmt::format("dev/nvidia{}", minor), "");
  }
  EXPECT_THAT(gpus_under(root), ElementsAre("0 16 GPU-2", "1 0 GPU-0"));
}

TEST(Gpus, AmdCountsInTheOrderOfTheComputeDriver) {
  const ScratchFolder root;
  root.write("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\ndrm_render_minor 0\n");
  for (const auto& [node, minor] : {std::pair{10, 128}, {9, 129}}) {
    root.write(fmt::format("sys/class/kfd/kfd/topology/nodes/{}/properties", node),
               fmt::format("simd_count 440\ndrm_render_minor {}\nunique_id {}\n", minor, node));
    root.write(fmt::format("sys/class/drm/renderD{}/device/local_cpulist", minor),
               std::to_string(node));
    root.write(fmt::format("dev/dri/renderD{}", minor), "");
  }
  EXPECT_THAT(gpus_under(root),
              ElementsAre("0 9 GPU-0000000000000009", "1 10 GPU-000000000000000a"));
}

TEST(Gpus, IntelCountsCardsBeforeTheIntegratedGpu) {
  const ScratchFolder root;
  for (const auto& [minor, address] :
       {std::pair{128, "0000:00:02.0"}, {129, "0000:9a:00.0"}, {130, "0000:18:00.0"}}) {
    const std::string folder = fmt::format("sys/class/drm/renderD{}/device/", minor);
    root.write(folder + "vendor", "0x8086\n");
    root.write(folder + "uevent", fmt::format("DRIVER=i915\nPCI_SLOT_NAME={}\n", address));
    root.write(folder + "local_cpulist", std::to_string(minor));
    root.write(fmt::format("dev/dri/renderD{}", minor), "");
  }
  EXPECT_THAT(gpus_under(root), ElementsAre("0 130 ", "1 129 ", "2 128 "));
}

}  // namespace
}  // namespace rankd
