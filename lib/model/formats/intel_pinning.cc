#include "lib/model/formats/intel_pinning.h"

#include <span>

#include "lib/base/core/text.h"
#include "lib/base/sets/id_set.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

using Domains = v1::DomainPinning;

Result<Domains::Order> parse_order(std::string_view word) {
  if (word == "bunch") return Domains::ORDER_BUNCH;
  if (word == "compact") return Domains::ORDER_COMPACT;
  if (word == "spread") return Domains::ORDER_SPREAD;
  if (word == "scatter") return Domains::ORDER_SCATTER;
  if (word == "range") return Domains::ORDER_RANGE;
  return fail("\"{:.80}\" is not bunch, compact, spread, scatter or range", word);
}

class IntelPinning {
 public:
  IntelPinning(const Environment& environment, v1::Layout& layout)
      : environment_(environment), layout_(layout) {}

  Result<> read() {
    RANKD_TRY(apply("I_MPI_PIN", &IntelPinning::read_switch));
    if (layout_.has_unpinned()) return {};
    RANKD_TRY(apply("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", &IntelPinning::read_excluded));
    if (!value_of("I_MPI_PIN_DOMAIN").empty()) {
      RANKD_TRY(apply("I_MPI_PIN_DOMAIN", &IntelPinning::read_domain));
    } else {
      RANKD_TRY(apply("I_MPI_PIN_PROCESSOR_LIST", &IntelPinning::read_list));
    }
    RANKD_TRY(apply("I_MPI_PIN_ORDER", &IntelPinning::read_order));
    return apply("I_MPI_PIN_CELL", &IntelPinning::read_cell);
  }

 private:
  std::string value_of(std::string_view name) const {
    return to_lower(trim(environment_.get(name).value_or("")));
  }

  Result<> apply(std::string_view name, Result<> (IntelPinning::*reader)(std::string_view)) {
    const std::string value = value_of(name);
    return value.empty() ? Result<>() : within(name, (this->*reader)(value));
  }

  Result<> read_switch(std::string_view value) {
    if (!RANKD_TRY(parse_switch(value))) layout_.mutable_unpinned();
    return {};
  }

  Result<> read_excluded(std::string_view value) {
    excluded_ = RANKD_TRY(CpuSet::parse(RANKD_TRY(parse_number_list(value))));
    layout_.set_excluded_cpus(excluded_.to_string());
    return {};
  }

  void add_list(const CpuSet& cpus) {
    v1::ListPinning& lists = *layout_.mutable_lists();
    if (const CpuSet left = cpus - excluded_; !left.empty()) lists.add_cpus(left.to_string());
  }

  Result<> check_lists() const {
    if (layout_.lists().cpus().empty()) return fail("every CPU of it is excluded");
    return {};
  }

  Result<> read_domain(std::string_view value) {
    if (value.starts_with('[')) {
      if (!value.ends_with(']')) return fail("a \"[\" has no \"]\"");
      for (const std::string_view mask : split(value.substr(1, value.size() - 2), ','))
        add_list(RANKD_TRY(parse_cpu_mask(mask)));
      return check_lists();
    }
    const size_t colon = value.find(':');
    const std::string_view size = trim(value.substr(0, colon));
    Domains& domains = *layout_.mutable_domains();
    domains.set_level(level_named(size));
    if (size == "omp") {
      // Without OMP_NUM_THREADS the host is divided, as Intel MPI 2021 does.
      const std::string threads = value_of("OMP_NUM_THREADS");
      if (!threads.empty()) {
        domains.set_size(RANKD_TRY(within(
            "OMP_NUM_THREADS", parse_count(split(threads, ',').front(), 1, kMaxHardwareNumber))));
      }
    } else if (size.find_first_of("0123456789") == 0) {
      domains.set_size(RANKD_TRY(parse_count(size, 1, kMaxHardwareNumber)));
    } else if (size != "auto" && domains.level() == v1::LEVEL_UNSPECIFIED) {
      return fail(
          "\"{:.80}\" is not core, socket, numa, node, cache, cache1-3, omp, auto, a size or "
          "[MASK,...]",
          size);
    }
    return colon == std::string_view::npos ? Result<>()
                                           : read_shape(trim(value.substr(colon + 1)), domains);
  }

  static Result<> read_shape(std::string_view word, Domains& domains) {
    if (word == "compact") {
      domains.set_order(Domains::ORDER_COMPACT);
    } else if (word == "platform") {
      domains.set_shape(Domains::SHAPE_PLATFORM);
    } else if (word == "scatter") {
      domains.set_shape(Domains::SHAPE_SCATTER);
    } else {
      return fail("the layout \"{:.80}\" is not platform, compact or scatter", word);
    }
    return {};
  }

  Result<> read_list(std::string_view value) {
    if (value.find_first_of("0123456789") == 0) {
      for (const uint32_t number : RANKD_TRY(expand_number_list(value))) {
        CpuSet cpu;
        cpu.insert(OsCpu(number));
        add_list(cpu);
      }
      return check_lists();
    }
    const std::vector<std::string_view> fields = split(value, ':');
    const bool has_set = !fields.front().contains('=');
    const std::string_view set =
        has_set && !fields.front().empty() ? trim(fields.front()) : "allcores";
    Domains& domains = *layout_.mutable_domains();
    domains.set_order(Domains::ORDER_COMPACT);
    domains.set_single_cpu(set == "allcores");
    if (set == "all") {
      domains.set_level(v1::LEVEL_HARDWARE_THREAD);
    } else if (set == "allcores") {
      domains.set_level(v1::LEVEL_CORE);
    } else if (set == "allsocks" || set == "allsockets") {
      domains.set_level(v1::LEVEL_PACKAGE);
    } else {
      return fail("\"{:.80}\" is not a list of CPUs, all, allcores or allsocks", set);
    }
    for (const std::string_view field : std::span(fields).subspan(has_set ? 1 : 0)) {
      const std::string modifier = close_up(trim(field), "=");
      if (!modifier.starts_with("map="))
        return fail(
            "\"{:.80}\" is not supported; use map=bunch, scatter or spread, or list the CPUs",
            field);
      domains.set_order(RANKD_TRY(parse_order(std::string_view(modifier).substr(4))));
    }
    is_list_ = true;
    return {};
  }

  Result<> read_order(std::string_view value) {
    const Domains::Order order = RANKD_TRY(parse_order(value));
    if (!layout_.has_lists() && !is_list_) layout_.mutable_domains()->set_order(order);
    return {};
  }

  Result<> read_cell(std::string_view value) {
    if (value != "core" && value != "unit") return fail("\"{:.80}\" is not core or unit", value);
    if (!layout_.has_lists()) layout_.mutable_domains()->set_first_threads(value == "core");
    return {};
  }

  const Environment& environment_;
  v1::Layout& layout_;
  CpuSet excluded_;
  bool is_list_ = false;
};

}  // namespace

Result<> read_intel_pinning(const Environment& environment, v1::Layout& layout) {
  return IntelPinning(environment, layout).read();
}

Result<Environment> parse_intel_binding(std::string_view text) {
  Environment variables;
  for (const std::string_view item : split(text, ';')) {
    if (trim(item).empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) return fail("\"{:.80}\" is not NAME=VALUE", trim(item));
    const std::string name = to_lower(trim(item.substr(0, equals)));
    const std::string_view value = trim(item.substr(equals + 1));
    if (name == "pin") {
      variables.set("I_MPI_PIN", value);
    } else if (name == "cell") {
      variables.set("I_MPI_PIN_CELL", value);
    } else if (name == "order") {
      variables.set("I_MPI_PIN_ORDER", value);
    } else if (name == "domain") {
      variables.set("I_MPI_PIN_DOMAIN", value);
    } else if (name == "map") {
      const bool lists_cpus = value.find_first_of("0123456789") == 0;
      variables.set("I_MPI_PIN_PROCESSOR_LIST",
                    fmt::format("{}{}", lists_cpus ? "" : "allcores:map=", value));
    } else {
      return fail("\"{:.80}\" is not pin, cell, map, domain or order", name);
    }
  }
  return variables;
}

}  // namespace rankd
