#include "lib/cli/options/suggestions.h"

#include <algorithm>
#include <string>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr Suggestion kSuggestions[] = {
    {"srun", "--ntasks", "Use -n N"},
    {"srun", "--ntasks-per-node --tasks-per-node", "Use -ppn N"},
    {"srun", "--ntasks-per-socket", "Use --map-by ppr:N:package"},
    {"srun", "--ntasks-per-core", "Use --map-by ppr:N:core"},
    {"srun", "--nodes",
     "Name the hosts with --host or --hostfile, or give -n and -ppn, which decide their number"},
    {"srun", "--nodelist -w", "Use --host HOST,..."},
    {"srun", "--nodefile -F", "Use --hostfile FILE"},
    {"srun", "--exclude", "Write ^HOST in the file of --hostfile"},
    {"srun", "--cpus-per-task", "Use --cpus-per-rank N"},
    {"srun", "--gpus-per-task --gpus-per-node --gpus --gres -G",
     "Use --gpus-per-rank N, which counts the GPUs of one rank"},
    {"srun", "--ntasks-per-gpu", "Use --ranks-per-gpu N"},
    {"srun", "--distribution", "Use --map-by, such as --map-by node for cyclic"},
    {"srun", "--threads-per-core --hint",
     "Ranks get whole cores, and --use-hwthread-cpus gives them hardware threads"},
    {"srun", "--overcommit -O", "Use --oversubscribe"},
    {"srun", "--overlap", "Use --if-busy share"},
    {"srun", "--mem --mem-per-cpu --mem-per-gpu", "Use --mem-limit SIZE, which is for each host"},
    {"srun", "--time", "Use --timeout TIME with a unit, such as 10m; a bare number means seconds"},
    {"srun", "--job-name -J", "Use --name NAME"},
    {"srun", "--chdir -D", "Use -wdir DIR"},
    {"srun", "--export",
     "Ranks get all of your variables. Set one with -x, or choose some with -genvlist"},
    {"srun", "--propagate", "Use --rlimits NAMES"},
    {"srun", "--input -i", "Redirect rankrun's input, and choose its readers with --stdin RANKS"},
    {"srun", "-o", "Use --output-dir DIR or -outfile-pattern PATTERN"},
    {"srun", "--error -e", "Use --output-dir DIR or -errfile-pattern PATTERN"},
    {"srun", "-K", "Use --kill-on-bad-exit"},
    {"srun", "--no-kill -k", "Use --keep-going"},
    {"srun", "--bcast", "Use --preload-binary"},
    {"srun", "--task-prolog", "Use --wrap all:COMMAND"},
    {"srun", "--mpi", "Leave it out: ranks are always offered PMIx, PMI-1 and PMI-2"},
    {"srun", "--partition -p --account -A --qos --constraint -C --reservation",
     "Give it to sbatch or salloc, and run rankrun inside that allocation"},
    {"torchrun", "--nproc-per-node", "Use -ppn N, with --env-preset torch"},
    {"torchrun", "--nnodes",
     "Name the hosts with --host or --hostfile, and add --env-preset torch"},
    {"torchrun", "--max-restarts", "Use --retries N"},
    {"torchrun",
     "--rdzv-endpoint --rdzv-backend --rdzv-id --rdzv-conf --master-addr --master-port --node-rank "
     "--local-addr",
     "Leave it out: run rankrun once for all hosts, and --env-preset torch sets MASTER_ADDR, "
     "MASTER_PORT and the ranks"},
    {"torchrun", "--log-dir --redirects --tee",
     "Use --output-dir DIR, or -l to tag each line with its rank"},
    {"torchrun", "--module --no-python --run-path",
     "Write the whole command, such as python -m MODULE"},
    {"torchrun", "--monitor-interval --start-method",
     "Leave it out: rankrun starts each rank itself, and learns of its exit at once"},
    {"srun or torchrun", "-t",
     "For srun's time limit, use --timeout TIME. For torchrun's --tee, use --output-dir DIR"},
    {"srun or torchrun", "-m",
     "For srun's distribution, use --map-by. For torchrun's module, write python -m MODULE"},
};

}  // namespace

std::span<const Suggestion> suggestions() { return kSuggestions; }

const Suggestion* find_suggestion(std::string_view spelling) {
  std::string name(spelling);
  std::ranges::replace(name, '_', '-');
  for (const Suggestion& suggestion : kSuggestions) {
    if (std::ranges::count(split(suggestion.spellings, ' '), name) > 0) return &suggestion;
  }
  return nullptr;
}

}  // namespace rankd
