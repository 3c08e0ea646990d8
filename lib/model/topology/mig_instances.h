// MIG instances are the parts into which an administrator has cut an NVIDIA card. A scheduler
// names those that a job may use in CUDA_VISIBLE_DEVICES, and each then counts as a GPU.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/topology/gpu_device.h"

namespace rankd {

// The GPUs of a machine that has these `cards`, for a process with this CUDA_VISIBLE_DEVICES. The
// list's instances are numbered in its order. They take the cards' place, or follow the cards if
// the list names whole cards too. An instance is as near to everything as its card, if that is
// known. `ask_nvidia_smi` gives the output of `nvidia-smi -L`, and is called only if nothing else
// tells an instance's card.
std::vector<GpuDevice> with_mig_instances(std::vector<GpuDevice> cards, std::string_view list,
                                          const std::function<std::string()>& ask_nvidia_smi);

}  // namespace rankd
