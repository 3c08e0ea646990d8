// The drawings of the HTML report, as inline SVG. Each is empty where the job has nothing to draw.
#pragma once

#include <functional>
#include <string>

#include "lib/model/job/job_record.h"

namespace rankd {

// A horizontal axis from 0 to `largest`. `left` and `length` are in the drawing's units.
struct Axis {
  double left = 0;
  double length = 0;
  double largest = 0;
  std::function<std::string(double)> name;
};

// The frame of every chart. `shapes` is SVG that lies between the heights 0 and `height`.
std::string draw_plot(const Axis& axis, double height, const std::string& shapes);

// Draws when the ranks started and ended, and highlights the rank that caused the job's failure.
std::string draw_timeline(const JobRecord& job, const std::optional<v1::JobResult>& result);
std::string draw_cpu_time(const JobRecord& job);
std::string draw_peak_memory(const JobRecord& job);
std::string draw_gpu_use(const JobRecord& job);
std::string draw_gpu_memory(const JobRecord& job);

}  // namespace rankd
