#include "lib/cli/options/layout_options.h"

#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/cpu_bind.h"
#include "lib/model/formats/host_file.h"
#include "lib/model/formats/intel_pinning.h"
#include "lib/model/formats/words.h"
#include "lib/model/placement/rules.h"

namespace rankd {
namespace {

Result<> read_counts(const PlacementSettings& settings, v1::Layout& layout) {
  v1::Mapping& mapping = *layout.mutable_mapping();
  const auto agree = [&](OptionKey key, uint32_t in_map_by) -> Result<uint32_t> {
    const uint32_t count = RANKD_TRY(count_of(settings, key, kMaxRanksPerHost));
    if (count == 0 || in_map_by == 0 || count == in_map_by) return std::max(count, in_map_by);
    const Setting& setting = *settings.find(key);
    if (setting.from_variable) return in_map_by;
    if (const Setting* map_by = settings.find(OptionKey::kMapBy);
        map_by == nullptr || map_by->from_variable)
      return count;
    return fail("{} {} contradicts --map-by {}", setting.source, count,
                settings.find(OptionKey::kMapBy)->value);
  };
  mapping.set_ranks_per_node(RANKD_TRY(agree(OptionKey::kRanksPerHost, mapping.ranks_per_node())));
  layout.set_cpus_per_rank(RANKD_TRY(agree(OptionKey::kCpusPerRank, layout.cpus_per_rank())));
  layout.set_gpus_per_rank(
      RANKD_TRY(count_of(settings, OptionKey::kGpusPerRank, kMaxHardwareNumber)));
  layout.set_ranks_per_gpu(
      RANKD_TRY(count_of(settings, OptionKey::kRanksPerGpu, kMaxRanksPerHost)));
  if (settings.has(OptionKey::kRanksPerTurn)) {
    mapping.set_order(v1::Mapping::ORDER_NODE);
    mapping.set_block(RANKD_TRY(count_of(settings, OptionKey::kRanksPerTurn, kMaxRanksPerHost)));
  }
  return {};
}

Result<> read_choices(const PlacementSettings& settings, v1::Layout& layout) {
  if (const Setting* cores = settings.find(OptionKey::kCpuSet))
    layout.set_core_list(RANKD_TRY(within(cores->source, parse_number_list(cores->value))));
  if (const Setting* kind = settings.find(OptionKey::kCoreKind)) {
    layout.set_core_kind(RANKD_TRY(choose<v1::CoreKind>(*kind, 2,
                                                        {{"performance", v1::CORE_KIND_PERFORMANCE},
                                                         {"efficiency", v1::CORE_KIND_EFFICIENCY},
                                                         {"any", v1::CORE_KIND_ANY}})));
  }
  if (const Setting* policy = settings.find(OptionKey::kMemBind)) {
    const Setting plain{policy->source, std::string(without_verbose(policy->value))};
    layout.set_mem_policy(
        RANKD_TRY(choose<v1::MemoryPolicy>(plain, 4,
                                           {{"local", v1::MEMORY_POLICY_BIND},
                                            {"preferred", v1::MEMORY_POLICY_PREFERRED},
                                            {"interleave", v1::MEMORY_POLICY_INTERLEAVE},
                                            {"none", v1::MEMORY_POLICY_NONE},
                                            {"bind", v1::MEMORY_POLICY_BIND},
                                            {"local_only", v1::MEMORY_POLICY_BIND},
                                            {"firsttouch", v1::MEMORY_POLICY_NONE}})));
  }
  if (const Setting* gpus = settings.find(OptionKey::kGpuBind);
      gpus != nullptr && without_verbose(gpus->value) != "none") {
    return fail("{} {} is not supported. Use --gpus-per-rank or --ranks-per-gpu", gpus->source,
                gpus->value);
  }
  if (settings.has(OptionKey::kHardwareThreads)) layout.set_hardware_threads(true);
  if (settings.has(OptionKey::kNoLocal)) layout.mutable_mapping()->set_skip_origin(true);
  return {};
}

// MPICH's -map-by and -bind-to use the same words as Open MPI's, but deal out runs of objects and
// wrap round.
void apply_mpich_meaning(v1::Dialect dialect, LayoutRequest& request) {
  v1::Layout& layout = request.layout;
  const v1::Mapping& mapping = layout.mapping();
  if (mapping.ranks_per_object() != 0 || layout.cpus_per_rank() != 0 ||
      gpus_of_each_rank(layout) != 0 || !layout.core_list().empty() ||
      layout.numbering() != v1::NUMBERING_DEFAULT || mapping.order() == v1::Mapping::ORDER_SPAN) {
    return;
  }
  if (dialect != v1::DIALECT_MPICH && request.map_by.stride == 0 && !layout.has_runs()) return;
  if (const v1::Level level = layout.objects().level(); level != v1::LEVEL_UNSPECIFIED)
    layout.mutable_runs()->set_level(level);
  if (layout.has_runs()) {
    layout.mutable_runs()->set_stride_level(mapping.level());
    layout.mutable_runs()->set_stride(request.map_by.stride);
  } else if (dialect != v1::DIALECT_MPICH) {
    layout.mutable_runs()->set_level(mapping.level());
    layout.mutable_runs()->set_length(request.map_by.stride);
  }
  layout.mutable_mapping()->clear_level();
}

void apply_open_mpi_defaults(LayoutRequest& request) {
  v1::Layout& layout = request.layout;
  const v1::Level bound_to = layout.objects().level();
  const bool has_width = layout.cpus_per_rank() != 0;
  if (!request.map_by.names_policy && !has_width && gpus_of_each_rank(layout) == 0 &&
      layout.mapping().level() == v1::LEVEL_UNSPECIFIED) {
    layout.mutable_mapping()->set_level(bound_to);
  }
  if (layout.mapping().level() == v1::LEVEL_HARDWARE_THREAD ||
      (has_width && bound_to == v1::LEVEL_HARDWARE_THREAD)) {
    layout.set_hardware_threads(true);
  }
}

// Reads the bindings that are not in the words of --bind-to, and says whether there was one.
Result<bool> read_foreign_binding(const PlacementSettings& settings, const Environment& environment,
                                  v1::Layout& layout) {
  const Setting* cpu_bind = settings.find(OptionKey::kCpuBind);
  if (cpu_bind != nullptr || settings.has(OptionKey::kDepth)) {
    const uint32_t depth =
        std::max(RANKD_TRY(count_of(settings, OptionKey::kDepth, kMaxHardwareNumber)), 1U);
    const Setting setting = cpu_bind != nullptr ? *cpu_bind : Setting{"--depth", "depth"};
    RANKD_TRY(within(setting.source, parse_cpu_bind(setting.value, depth, layout)));
    return true;
  }
  const Setting* binding = settings.find(OptionKey::kBindTo);
  if (binding == nullptr || !binding->value.contains('=')) return false;
  Environment variables = RANKD_TRY(within(binding->source, parse_intel_binding(binding->value)));
  // The option's items beat the variables, and a list of CPUs must not lose to a domain.
  if (variables.get("I_MPI_PIN_PROCESSOR_LIST")) variables.set_default("I_MPI_PIN_DOMAIN", "");
  Environment merged = environment;
  merged.put_all(variables.entries());
  RANKD_TRY(within(binding->source, read_intel_pinning(merged, layout)));
  return true;
}

}  // namespace

Result<LayoutRequest> read_layout(const PlacementSettings& settings, const Environment& environment,
                                  v1::Dialect dialect) {
  LayoutRequest request;
  v1::Layout& layout = request.layout;
  if (const Setting* map_by = settings.find(OptionKey::kMapBy))
    request.map_by = RANKD_TRY(within(map_by->source, parse_map_by(map_by->value, layout)));
  if (const Setting* ppr = settings.find(OptionKey::kPpr)) {
    RANKD_TRY(within(ppr->source, parse_map_by("ppr:" + ppr->value, layout)));
    request.map_by.names_policy = true;
  }
  if (const Setting* rank_by = settings.find(OptionKey::kRankBy))
    RANKD_TRY(within(rank_by->source, parse_rank_by(rank_by->value, layout)));
  RANKD_TRY(read_counts(settings, layout));
  RANKD_TRY(read_choices(settings, layout));
  if (layout.mapping().order() == v1::Mapping::ORDER_SEQUENCE && !request.map_by.file.empty()) {
    for (const v1::Host& host :
         RANKD_TRY(parse_host_file(RANKD_TRY(TextFile::read(request.map_by.file)))).hosts) {
      layout.mutable_mapping()->add_sequence(host.name());
    }
  }
  if (const Setting* rankfile = settings.find(OptionKey::kRankfile);
      rankfile != nullptr && !(rankfile->from_variable && request.map_by.names_policy)) {
    request.map_by.is_rankfile = true;
    request.map_by.file = rankfile->value;
  }

  if (RANKD_TRY(read_foreign_binding(settings, environment, layout))) return request;
  // Options beat Intel's variables, which beat Open MPI's: those are often a site's defaults.
  const Setting* bind_to = settings.find(OptionKey::kBindTo);
  const bool options_bind =
      (bind_to != nullptr && !bind_to->from_variable) || request.map_by.is_rankfile ||
      layout.cpus_per_rank() != 0 || !layout.core_list().empty() ||
      (layout.mapping().level() != v1::LEVEL_UNSPECIFIED &&
       !(settings.has(OptionKey::kMapBy) && settings.find(OptionKey::kMapBy)->from_variable));
  if (!options_bind) RANKD_TRY(read_intel_pinning(environment, layout));
  const bool variable_yields = layout.pinning_case() != v1::Layout::PINNING_NOT_SET ||
                               layout.cpus_per_rank() != 0 || request.map_by.is_rankfile;
  if (bind_to != nullptr && !(bind_to->from_variable && variable_yields))
    RANKD_TRY(within(bind_to->source, parse_bind_to(bind_to->value, layout)));
  // Open MPI 4 lets "none" overrule PE=N, and refuses any other binding that contradicts it.
  if (layout.has_unpinned()) layout.clear_cpus_per_rank();
  apply_mpich_meaning(dialect, request);
  apply_open_mpi_defaults(request);
  return request;
}

}  // namespace rankd
