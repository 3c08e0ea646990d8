// The drawings of the HTML report, as inline SVG. Each is empty where the job has nothing to draw.
#pragma once

#include <string>

#include "lib/model/job/job_record.h"

namespace rankd {

// Draws when the ranks started and ended, and highlights the rank that caused the job's failure.
std::string draw_timeline(const JobRecord& job, const std::optional<v1::JobResult>& result);
std::string draw_cpu_time(const JobRecord& job);
std::string draw_peak_memory(const JobRecord& job);
std::string draw_gpu_use(const JobRecord& job);
std::string draw_gpu_memory(const JobRecord& job);

}  // namespace rankd
