# shellcheck shell=bash
# Runs inside tests/rigs/systemd in the guest, where the cgroups have controllers.
set -e

# An upgrade needs programs that can be replaced.
cp -a /usr/local/bin /run/programs
mount --bind /run/programs /usr/local/bin
# shellcheck source=tests/operations/one_machine.sh
source "$(dirname "$0")/one_machine.sh"

# The emulator is slow.
patience=240
sed -i "s/^#silence_limit_seconds.*/silence_limit_seconds = $patience/" /etc/rankd/rankctld.toml
systemctl restart rankctld
has_registered() { rankctl nodes 2>/dev/null | grep -qE '^head +up'; }
eventually has_registered

jobs=/sys/fs/cgroup/system.slice/rankd-jobs.service
exits 0 'cpuset memory pids' cat $jobs/cgroup.subtree_control
install -d -o nobody /tmp/job
cd /tmp/job
user_job=(setpriv --reuid nobody --regid nogroup --clear-groups rankrun)
# Prints the rank, and masks of the CPUs that it got when it asked for all, and of its NUMA nodes.
escape=(taskset -c 0-7 probe 1)

# held NAME MEMORY_LIMIT COMMAND...: starts a job of one rank, which waits for `release NAME`.
declare -A launchers
held() {
  mkfifo -m 666 "$1.gate"
  # shellcheck disable=SC2016
  "${user_job[@]}" -n 1 --report "$1.json" --mem-limit "$2" \
    sh -c 'echo $$ >"$0.pid"; read -r _ <"$0.gate"; exec "$@"' "$1" "${@:3}" >"$1.out" 2>&1 &
  launchers[$1]=$!
  eventually test -s "$1.pid"
}

# ends NAME CODE: waits for that job's rankrun.
ends() {
  local code=0
  wait "${launchers[$1]}" || code=$?
  same "$2" "$code"
}

release() {
  echo >"$1.gate"
  ends "$@"
}

limits_of() {
  local folder
  folder=/sys/fs/cgroup$(sed 's/^0:://' "/proc/$(<"$1.pid")/cgroup")
  echo "$(<"$folder/cpuset.cpus.effective") $(<"$folder/memory.max")"
}

was_out_of_memory() {
  exits 0 memory cat "$1.out"
  exits 0 '"out_of_memory": ?true' cat "$1.json"
}

# Cores 0 and 1: two ranks that write all the time. Cores 2 and 3: jobs with a memory limit.
mkfifo -m 666 silent
# shellcheck disable=SC2016
"${user_job[@]}" -n 2 bash -c '
  echo $$ >"writer$RANKD_RANK.pid"
  until [[ -e go ]]; do echo "$RANKD_RANK $((++line))"; read -r -t 0.2 <>silent; done
  echo "$line" >"lines.$RANKD_RANK"
  "$@" >"cpus.$RANKD_RANK"
  exit $((RANKD_RANK * 3))' bash "${escape[@]}" >writer.out &
launchers[writer]=$!
eventually test -s writer0.pid -a -s writer1.pid
held greedy 64M probe 200
held modest 64M probe 16

# Two cores bring a quarter of the memory for jobs.
writers_limits=$(limits_of writer1)
exits 0 '^0-1 2[0-9]{8}$' echo "$writers_limits"
for daemon in rankd rankctld; do
  same -1000 "$(<"/proc/$(systemctl show --value -p MainPID $daemon)/oom_score_adj")"
done
same 0 "$(<"/proc/$(<modest.pid)/oom_score_adj")"

# The unit's process stands for the unit: it changes if systemd stops or restarts that.
keeper=$(systemctl show --value -p MainPID rankd-jobs)
all_is_well() {
  echo "after $1"
  same "$keeper" "$(systemctl show --value -p MainPID rankd-jobs)"
  same "$writers_limits" "$(limits_of writer1)"
  same "3 $((64 << 20))" "$(limits_of modest)"
  eventually has_registered
  exits 0 "^0 $((0x10)) " \
    "${user_job[@]}" -n 1 --mem-limit 64M --cpu-set 4 "${escape[@]}"
}

for action in 'restart rankd' 'restart rankctld' daemon-reload daemon-reexec; do
  # shellcheck disable=SC2086
  systemctl $action
  all_is_well "$action"
done

# As a package does it: each program becomes another file.
for program in /usr/local/bin/rank*; do
  cp "$program" "$program.new"
  mv "$program.new" "$program"
done
systemctl daemon-reload
systemctl try-restart rankctld rankd
exits 0 'deleted' readlink "/proc/$(ps -o ppid= -p "$(<modest.pid)" | xargs)/exe"
all_is_well 'an upgrade'

release greedy 137
was_out_of_memory greedy
all_is_well "a kill at a job's memory limit"

# The limits for all jobs together that docs/reference/administration.md suggests.
systemctl set-property --runtime rankd-jobs MemoryMax=400M AllowedCPUs=0-5
systemctl restart rankd
exits 0 '"cpus": ?"0-5"' rankctl nodes --json
exits 125 'none has more than 400 MiB' "${user_job[@]}" -n 1 --mem-limit 1G true
all_is_well 'a limit on the unit'

release modest 0
touch go
ends writer 3
for rank in 0 1; do
  same "$(seq -f "$rank %.0f" "$(<"lines.$rank")")" "$(grep "^$rank " writer.out)"
  exits 0 "^$rank $((0x3)) " cat "cpus.$rank"
done
same '0 0' "$(systemctl show --value -p NRestarts rankd rankctld | xargs)"

# Only the spare shepherd keeps a job's cgroup.
is_tidy() { (($(find $jobs -mindepth 2 -type d | wc -l) <= 1)); }
eventually is_tidy
