#include "lib/model/placement/pinning.h"

#include <algorithm>
#include <array>
#include <span>

namespace rankd {
namespace {

using Domains = v1::DomainPinning;
using Sets = std::vector<CpuSet>;

CpuSet join(std::span<const CpuSet> sets) {
  CpuSet all;
  for (const CpuSet& set : sets) all |= set;
  return all;
}

CpuSet only(OsCpu cpu) {
  CpuSet set;
  set.insert(cpu);
  return set;
}

// Merges the lists by taking one element from each in turn.
Sets interleave(const std::vector<Sets>& lists) {
  Sets merged;
  for (size_t round = 0, before = SIZE_MAX; merged.size() != before; ++round) {
    before = merged.size();
    for (const Sets& list : lists) {
      if (round < list.size()) merged.push_back(list[round]);
    }
  }
  return merged;
}

// The hardware threads of `cpus`, ordered so that consecutive ones share as little hardware as
// possible.
Sets scattered_threads(const Topology::Branch& branch, const CpuSet& cpus) {
  if (branch.children.empty()) return branch.cpus.intersects(cpus) ? Sets{branch.cpus} : Sets{};
  std::vector<Sets> lists;
  lists.reserve(branch.children.size());
  for (const Topology::Branch& child : branch.children)
    lists.push_back(scattered_threads(child, cpus));
  return interleave(lists);
}

// Splits `objects` into `count` runs of consecutive objects. If they do not divide evenly, the
// first runs are longer by one.
Sets split_evenly(const Sets& objects, size_t count) {
  Sets runs;
  for (std::span<const CpuSet> rest = objects; runs.size() < count;) {
    const size_t runs_left = count - runs.size();
    const size_t length = (rest.size() + runs_left - 1) / runs_left;
    runs.push_back(join(rest.first(length)));
    rest = rest.subspan(length);
  }
  return runs;
}

class DomainCutter {
 public:
  DomainCutter(const Topology& topology, const Domains& pinning)
      : topology_(topology), pinning_(pinning), level_(to_level(pinning.level())) {}

  // At most `count` domains that do not overlap.
  Sets cut(const CpuSet& cpus, size_t count) const {
    count = std::min(count, room_in(cpus));
    if (count == 0) return {cpus};
    if (pinning_.shape() != Domains::SHAPE_COMPACT && !level_) return cut_by_shape(cpus, count);
    const Sets parts = parts_of(cpus, count);
    const std::vector<size_t> shares = share_out(parts, count);
    const Sets packages = objects_within(topology_, Level::kPackage, cpus);
    std::vector<Sets> by_package(packages.size());
    Sets domains;
    for (size_t at = 0; at < parts.size(); ++at) {
      for (CpuSet& domain : cut_part(parts[at], shares[at], parts.size() > 1))
        domains.push_back(std::move(domain));
    }
    if (pinning_.order() == Domains::ORDER_RANGE) std::ranges::sort(domains, {}, &CpuSet::front);
    if (pinning_.order() != Domains::ORDER_SCATTER) return domains;
    for (const CpuSet& domain : domains) {
      const auto package = std::ranges::find_if(
          packages, [&](const CpuSet& set) { return set.contains(domain.front()); });
      by_package[static_cast<size_t>(package - packages.begin())].push_back(domain);
    }
    return interleave(by_package);
  }

  size_t room_in(const CpuSet& cpus) const {
    if (level_) return objects_within(topology_, *level_, cpus).size();
    return cpus.size() / std::max(pinning_.size(), 1U);
  }

 private:
  bool divides() const { return !level_ && pinning_.size() == 0; }

  // Ranks are first shared among the NUMA nodes if that comes out even, or else among the packages.
  Sets parts_of(const CpuSet& cpus, size_t count) const {
    if (pinning_.order() == Domains::ORDER_COMPACT) return {cpus};
    const Sets packages = objects_within(topology_, Level::kPackage, cpus);
    Sets memories = objects_within(topology_, Level::kNuma, cpus);
    const auto suits = [&](const Sets& parts) {
      size_t room = 0;
      for (const CpuSet& part : parts) room += room_in(part);
      // An object that spans several parts is counted in each, so reject a total above the real
      // room.
      return room >= count && room <= room_in(cpus) && (!divides() || count >= parts.size());
    };
    if (memories.size() > packages.size() && count % memories.size() == 0 && suits(memories))
      return memories;
    return suits(packages) ? packages : Sets{cpus};
  }

  // Deals `count` ranks round-robin to the parts, using every core before any second hardware
  // thread.
  std::vector<size_t> share_out(const Sets& parts, size_t count) const {
    std::vector<size_t> shares(parts.size());
    for (const bool by_cores : {true, false}) {
      std::vector<size_t> rooms;
      for (const CpuSet& part : parts) {
        rooms.push_back(by_cores ? std::min(room_in(part), topology_.count_cores(part))
                                 : room_in(part));
      }
      for (size_t before = SIZE_MAX; count != before;) {
        before = count;
        for (size_t at = 0; at < parts.size() && count > 0; ++at) {
          if (shares[at] >= rooms[at]) continue;
          ++shares[at];
          --count;
        }
      }
    }
    return shares;
  }

  // The largest objects of which `part` has `count` or more.
  Sets coarsest_objects(const CpuSet& part, size_t count) const {
    Sets best = objects_within(topology_, Level::kThread, part);
    for (const Level level : {Level::kCore, Level::kL1, Level::kL2, Level::kL3, Level::kNuma,
                              Level::kDie, Level::kPackage, Level::kMachine}) {
      Sets objects = objects_within(topology_, level, part);
      if (objects.size() >= count && objects.size() < best.size() && join(objects) == part)
        best = std::move(objects);
    }
    return best;
  }

  Sets divide(const CpuSet& part, size_t count, bool is_one_of_several) const {
    const Sets objects = coarsest_objects(part, count);
    const Sets memories = objects_within(topology_, Level::kNuma, part);
    // Whole caches are divided one NUMA node at a time. Single cores are divided without regard to
    // NUMA nodes.
    const bool by_memory = is_one_of_several && memories.size() > 1 && memories.size() < count &&
                           objects.size() < topology_.count_cores(part);
    if (!by_memory) return split_evenly(objects, count);
    Sets domains;
    const std::vector<size_t> shares = share_out(memories, count);
    for (size_t at = 0; at < memories.size(); ++at) {
      for (CpuSet& domain : divide(memories[at], shares[at], false))
        domains.push_back(std::move(domain));
    }
    return domains;
  }

  Sets cut_part(const CpuSet& part, size_t count, bool is_one_of_several) const {
    if (count == 0) return {};
    if (divides()) return divide(part, count, is_one_of_several);
    const Sets cells = objects_within(topology_, level_.value_or(Level::kThread), part);
    const size_t length = level_ ? 1 : pinning_.size();
    Sets domains;
    for (const size_t start : starts(part, cells, length, count)) {
      domains.push_back(join(std::span(cells).subspan(start, length)));
    }
    return domains;
  }

  // Where in `cells` each domain begins: side by side, or at even strides over the largest objects.
  std::vector<size_t> starts(const CpuSet& part, const Sets& cells, size_t length,
                             size_t count) const {
    const bool apart =
        pinning_.order() == Domains::ORDER_SPREAD || pinning_.order() == Domains::ORDER_SCATTER;
    const Sets anchors = apart ? coarsest_objects(part, count) : Sets();
    std::vector<size_t> found;
    for (size_t at = 0, next = 0; at < count; ++at) {
      size_t start = next;
      if (apart) {
        const CpuSet& anchor = anchors[at * (anchors.size() / count)];
        const auto cell =
            std::ranges::find_if(cells, [&](const CpuSet& set) { return set.intersects(anchor); });
        const size_t latest = cells.size() - (count - at) * length;
        start = std::clamp(static_cast<size_t>(cell - cells.begin()), next, latest);
      }
      found.push_back(start);
      next = start + length;
    }
    return found;
  }

  Sets cut_by_shape(const CpuSet& cpus, size_t count) const {
    Sets threads;
    if (pinning_.shape() == Domains::SHAPE_SCATTER) {
      threads = scattered_threads(topology_.tree(), cpus);
    } else {
      for (const OsCpu cpu : cpus) threads.push_back(only(cpu));
    }
    if (!divides()) threads.resize(count * pinning_.size());
    return split_evenly(threads, count);
  }

  const Topology& topology_;
  const Domains& pinning_;
  std::optional<Level> level_;
};

CpuSet first_threads(const Topology& topology, const CpuSet& cpus) {
  CpuSet firsts;
  for (const CpuSet& core : objects_within(topology, Level::kCore, cpus))
    firsts.insert(core.front());
  return firsts;
}

}  // namespace

std::vector<CpuSet> objects_within(const Topology& topology, Level level, const CpuSet& cpus) {
  std::vector<CpuSet> objects;
  for (const CpuSet& object : topology.objects(level)) {
    if (CpuSet part = object & cpus; !part.empty()) objects.push_back(std::move(part));
  }
  return objects;
}

uint32_t object_of(const std::vector<CpuSet>& objects, OsCpu cpu) {
  const auto found =
      std::ranges::find_if(objects, [&](const CpuSet& object) { return object.contains(cpu); });
  return static_cast<uint32_t>(found - objects.begin());
}

std::vector<CpuSet> pin_to_domains(const Topology& topology, const CpuSet& cpus,
                                   const v1::DomainPinning& pinning, uint32_t count) {
  // With more ranks than cores, use the cores' second hardware threads before putting two ranks on
  // one thread.
  const bool cores_suffice = count <= topology.count_cores(cpus);
  Domains wanted = pinning;
  if (!cores_suffice && wanted.single_cpu() && wanted.level() == v1::LEVEL_CORE) {
    wanted.set_level(v1::LEVEL_HARDWARE_THREAD);
  }
  const bool firsts = pinning.first_threads() && cores_suffice;
  const Sets domains =
      DomainCutter(topology, wanted).cut(firsts ? first_threads(topology, cpus) : cpus, count);
  Sets pinned;
  for (size_t rank = 0; rank < count; ++rank) {
    const CpuSet& domain = domains[rank % domains.size()];
    pinned.push_back(pinning.single_cpu() ? only(domain.front()) : domain);
  }
  return pinned;
}

size_t count_domains(const Topology& topology, const CpuSet& cpus,
                     const v1::DomainPinning& pinning) {
  const CpuSet counted = pinning.first_threads() ? first_threads(topology, cpus) : cpus;
  return std::min(DomainCutter(topology, pinning).room_in(counted), topology.count_cores(cpus));
}

std::vector<CpuSet> pin_to_runs(const Topology& topology, const CpuSet& cpus,
                                const v1::RunPinning& pinning, uint32_t count) {
  const Sets objects = objects_within(topology, *to_level(pinning.level()), cpus);
  const size_t length = std::clamp<size_t>(pinning.length(), 1, objects.size());
  const std::optional<Level> stride_level = to_level(pinning.stride_level());
  const Sets steps = stride_level ? objects_within(topology, *stride_level, cpus) : Sets{cpus};
  const size_t stride = std::max(pinning.stride(), 1U);

  // For each stop of the round, the objects that lie in it.
  std::vector<std::vector<size_t>> stops;
  for (size_t first = 0; first < steps.size(); first += stride) {
    const CpuSet stop =
        join(std::span(steps).subspan(first, std::min(stride, steps.size() - first)));
    std::vector<size_t> inside;
    for (size_t at = 0; at < objects.size(); ++at) {
      if (objects[at].intersects(stop)) inside.push_back(at);
    }
    stops.push_back(inside.empty() ? std::vector<size_t>{0} : std::move(inside));
  }
  Sets pinned(count);
  for (size_t rank = 0; rank < count; ++rank) {
    const std::vector<size_t>& stop = stops[rank % stops.size()];
    const size_t start = stop[rank / stops.size() * length % stop.size()];
    for (size_t step = 0; step < length; ++step)
      pinned[rank] |= objects[(start + step) % objects.size()];
  }
  return pinned;
}

}  // namespace rankd
