// The compact map from ranks to nodes that each shepherd gets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/sets/resources.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

wire::Layout make_layout(const v1::Plan& plan);

// For each rank, the index of its node.
std::vector<uint32_t> nodes_of_ranks(const wire::Layout& layout);

// The layout as PMI_process_mapping has it, such as "(vector,(0,2,4))". Empty if the text would be
// too long for MPICH, which then compares host names instead.
std::string process_mapping(const wire::Layout& layout);

// The index of the program that a rank runs. Programs take consecutive ranks, in order.
uint32_t app_of_rank(const google::protobuf::RepeatedField<uint32_t>& app_sizes, Rank rank);

// All the CPUs on which a plan lets one node's ranks run.
Result<CpuSet> read_bound_cpus(const v1::Plan& plan, const v1::NodePlan& node_plan);

// What a plan takes up on one node: the CPUs and GPUs that it holds or, if it holds none, those
// that its ranks run on.
Resources footprint_of(const v1::Plan& plan, const v1::NodePlan& node_plan);

}  // namespace rankd
