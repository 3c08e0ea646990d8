#!/bin/bash
# rankctl.sh CASE BUILD: rankctl against real personal clusters.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/checks.sh"
PATH=$2/bin:$PATH
source_root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
cd "$work"
cluster="$work/a \$cluster"
trap '[[ ! -e $cluster/rankctl.lock ]] || rankctl down --dir "$cluster"; rm -rf "$work"' EXIT

up() { eval "$(rankctl up --dir "$cluster" "$@")"; }
pids() { cat "$cluster"/rankctld.pid "$cluster"/n*/rankd.pid; }

# json EXPRESSION COMMAND...: evaluates Python, with the command's JSON as d.
json() {
  local expression=$1
  shift
  "$@" --json | python3 -c "import json, sys; d = json.load(sys.stdin); print($expression)"
}

start_gated_job() {
  job=$(rankrun --detach -n 2 -ppn 1 "${gated_rank[@]}")
  eventually test -e pid.0 -a -e pid.1
}

no_process_is_left() { exits 1 '^$' pgrep -a -f "$work"; }

case_up_starts_only_what_is_missing() {
  up --local 3
  same 700 "$(stat -c %a "$cluster")"
  same 'n1 up n2 up n3 up' "$(json '*(n["name"] + " " + n["state"] for n in d["nodes"])' rankctl nodes)"
  local before after address
  mapfile -t before < <(pids)
  address=$(<"$cluster/controller/address")
  kill -KILL "${before[0]}" "${before[2]}"
  exits 0 'started 2 of 4' rankctl up --dir "$cluster" --local 3
  mapfile -t after < <(pids)
  same "${before[1]} ${before[3]}" "${after[1]} ${after[3]}"
  same "$address" "$(<"$cluster/controller/address")"
  exits 0 'started 0 of 4' rankctl up --dir "$cluster"
  exits 125 'has 3 nodes' rankctl up --dir "$cluster" --local 2
  exits 0 'started 1 of 5' rankctl up --dir "$cluster" --local 4
  same 'n1 n2 n3 n4' "$(rankrun -n 4 -ppn 1 printenv RANKD_HOST | sort | xargs)"
}

case_a_stale_pid_file_is_not_trusted() {
  up --local 2
  sleep 100 &
  local bystander=$! daemon
  daemon=$(<"$cluster/n2/rankd.pid")
  kill -KILL "$daemon"
  eventually is_gone "$daemon"
  echo "$bystander" | tee "$cluster/n2/rankd.pid" >"$cluster/rankctld.pid"
  exits 0 'started 1 of 3' rankctl up --dir "$cluster"
  echo "$bystander" >"$cluster/n1/rankd.pid"
  rankctl down --dir "$cluster"
  no_process_is_left
  exits 1 '' is_gone "$bystander"
  kill "$bystander"
}

case_down_ends_jobs_whose_daemons_are_dead() {
  up --local 2
  start_gated_job
  pids | xargs kill -KILL
  rankctl down --dir "$cluster"
  is_gone "$(<pid.0)"
  is_gone "$(<pid.1)"
  no_process_is_left
  rankctl down --dir "$cluster"
  up --local 2
  exits 143 '' rankctl wait "$job"
  rankctl down --dir "$cluster"
  up --local 1
  same 1 "$(json 'len(d["nodes"])' rankctl nodes)"
}

case_wait_and_attach_ride_out_restarts() {
  up --local 2
  start_gated_job
  same "$job $job" "$(json '*(n["held"][0]["job"] for n in d["nodes"])' rankctl nodes)"
  exits 0 "^$job .* running .* n\\[1-2\\] +bash" rankctl jobs --active
  rankctl attach "$job" >output &
  local attach=$! code=0
  eventually grep -q 'before 0' output
  eventually grep -q 'before 1' output
  pids | xargs kill -KILL
  up
  touch go
  exits 3 '' rankctl wait "$job"
  wait "$attach" || code=$?
  same 3 "$code"
  same 'after 0 after 1 before 0 before 1' "$(sort output | xargs)"
  exits 3 '^\[1,1\]<stdout>: ?after 1' rankctl attach --tag-output "$job"
  same '0 3' "$(json '*(r["code"] for r in d["ranks"])' rankctl show "$job")"
  same 'ended 3' "$(json 'd["jobs"][0]["state"], d["jobs"][0]["exit_code"]' rankctl jobs)"
  same '[] []' "$(json '*(n["held"] for n in d["nodes"])' rankctl nodes)"
}

case_signal_and_cancel_reach_the_ranks() {
  up --local 2
  start_gated_job
  rankctl signal "$job" USR1
  exits 138 SIGUSR1 rankctl wait "$job"
  rm pid.*
  start_gated_job
  rankctl cancel "$job"
  exits 143 '' rankctl wait "$job"
  rm pid.*
  start_gated_job
  rankctl cancel --force "$job"
  exits 137 '' rankctl wait "$job"
}

case_drained_nodes_get_no_jobs() {
  up --local 2
  rankctl drain n1 --reason 'bad DIMM'
  exits 0 '^n1 +up,drained .*bad DIMM' rankctl nodes
  same n2 "$(rankrun -n 1 printenv RANKD_HOST)"
  rankctl resume 'n[1-2]'
  same n1 "$(rankrun -n 1 printenv RANKD_HOST)"
}

case_nodes_can_have_a_synthetic_topology() {
  lstopo-no-graphics --input 'package:2 core:4 pu:2' machine.xml
  up --local 1 --topology machine.xml
  rm machine.xml
  pids | xargs kill -KILL
  up
  same '8 0-15' "$(json 'd["nodes"][0]["cores"], d["nodes"][0]["cpus"]' rankctl nodes)"
}

case_mistakes_get_one_clear_message() {
  exits 125 'pass --local N' rankctl up --dir "$cluster"
  exits 125 'holds no cluster' rankctl down --dir "$cluster"
  exits 125 'is the cluster running' rankctl nodes --dir "$cluster"
  echo '<html/>' >page.xml
  exits 125 '^rankctl: page.xml: ' rankctl up --dir "$cluster" --local 1 --topology page.xml
  mkdir -m 777 public
  touch public/file
  exits 125 'others may write' rankctl up --dir public --local 1
  same 777 "$(stat -c %a public)"

  up --local 1
  exits 125 'job 99' rankctl show 99
  exits 125 'job 99' rankctl wait 99
  exits 125 'no active job of yours is named "1x"' rankctl cancel 1x
  exits 125 'not a signal' rankctl signal 1 LOUD
  exits 125 n7 rankctl drain n7
  rankrun -n 1 true
  exits 125 'only a job started with --detach' rankctl attach 1
  kill -KILL "$(<"$cluster/n1/rankd.pid")"
  echo 'colour = "red"' >>"$cluster/n1/rankd.toml"
  exits 78 'rankd.toml:[0-9]+: unknown key "colour"' rankd --config "$cluster/n1/rankd.toml" --check-config
  exits 125 'rankd did not start.*unknown key "colour"' rankctl up --dir "$cluster"
  rankctl down --dir "$cluster"
  no_process_is_left
}

case_completion_offers_commands_options_and_nodes() {
  # shellcheck source=/dev/null
  source "$source_root/client/rankctl/rankctl.bash"
  offers() {
    COMP_WORDS=(rankctl "$@")
    COMP_CWORD=$#
    _rankctl rankctl "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
  }
  up --local 2
  same 'down drain' "$(offers d)"
  same 'resume remove-output' "$(offers re)"
  same '--force' "$(offers cancel --f)"
  same 'USR1 USR2' "$(offers signal 7 US)"
  same 'n1 n2' "$(offers --dir "$cluster" drain '')"
}

"case_$1"
