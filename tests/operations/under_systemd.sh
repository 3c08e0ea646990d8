# shellcheck shell=bash
# Runs inside tests/rigs/systemd: restarts a system cluster's daemons under an ordinary user's job.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/one_machine.sh"

same rankd "$(ps -o user= -p "$(systemctl show --value -p MainPID rankctld)")"
exits 0 'is valid' rankd --check-config
exits 0 'is valid' setpriv --reuid rankd --regid rankd --clear-groups rankctld --check-config
exits 125 root rankrun -n 1 true

as_user=(setpriv --reuid nobody --regid nogroup --clear-groups)
install -d -o nobody /tmp/job
cd /tmp/job
"${as_user[@]}" rankrun -n 2 --oversubscribe "${gated_rank[@]}" >output &
launcher=$!
eventually test -e pid.0 -a -e pid.1
rank=$(<pid.1)
same nobody "$(ps -o user= -p "$rank")"
exits 0 '^0::/system.slice/rankd-jobs.service/.' cat "/proc/$rank/cgroup"
# No sandbox of a daemon's has reached the job.
same "$(readlink /proc/1/ns/mnt)" "$(readlink "/proc/$rank/ns/mnt")"
same "$(grep -E '^(NoNewPrivs|Seccomp|CapBnd):' /proc/1/status)" \
  "$(grep -E '^(NoNewPrivs|Seccomp|CapBnd):' "/proc/$rank/status")"

has_reloaded() { journalctl --quiet --identifier "$1" --grep reloaded >/dev/null; }
for unit in rankd rankctld; do
  systemctl reload "$unit"
  eventually has_reloaded "$unit"
done
systemctl restart rankd
systemctl restart rankctld
systemctl daemon-reload
has_restarted() { [[ $(systemctl show -p NRestarts -p SubState "$1" | sort | xargs) == 'NRestarts=1 SubState=running' ]]; }
for unit in rankd rankctld; do
  systemctl kill --kill-whom=main --signal=KILL "$unit"
  eventually has_restarted "$unit"
done
touch go
code=0
wait "$launcher" || code=$?
same 3 "$code"
same 'after 0 after 1 before 0 before 1' "$(sort output | xargs)"

# The daemons feed their watchdogs, and log to the journal.
for unit in rankd rankctld; do
  mkdir -p "/etc/systemd/system/$unit.service.d"
  printf '[Service]\nWatchdogSec=6\n' >"/etc/systemd/system/$unit.service.d/watchdog.conf"
done
systemctl daemon-reload
systemctl restart rankctld rankd
last_ping() { systemctl show --value -p WatchdogTimestampMonotonic "$1"; }
has_pinged_since() { (($(last_ping "$1") > $2)); }
for unit in rankd rankctld; do
  eventually has_pinged_since "$unit" "$(last_ping "$unit")"
  same 0 "$(systemctl show --value -p NRestarts "$unit")"
  exits 0 . journalctl --quiet --identifier "$unit"
done

# A daemon that hangs is restarted. A job goes on, even one that has no cgroup of its own.
cp /etc/rankd/rankd.toml /tmp/
sed -i 's/^cgroup = .*/cgroup = ""/' /etc/rankd/rankd.toml
sed -i 's/^#metrics_listen.*/metrics_listen = "127.0.0.1:7462"/' /etc/rankd/rankctld.toml
systemctl restart rankctld rankd
rm go pid.*
"${as_user[@]}" rankrun -n 1 "${gated_rank[@]}" >output &
launcher=$!
eventually test -e pid.0
exits 0 '^0::/system.slice/rankd.service$' cat "/proc/$(<pid.0)/cgroup"
systemctl kill --kill-whom=main --signal=STOP rankd rankctld
for unit in rankd rankctld; do eventually has_restarted "$unit"; done
cp /tmp/rankd.toml /etc/rankd/
systemctl restart rankd
touch go
wait "$launcher"
same 'before 0 after 0' "$(xargs <output)"

# The controller's sandbox lets it serve its metrics.
exec {metrics}<>/dev/tcp/127.0.0.1/7462
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&$metrics
exits 0 '^rankd_nodes\{state="up"\} 1' timeout 60 cat <&$metrics
exec {metrics}>&-

# Stopping the jobs' unit ends the jobs, and the cluster hears of it.
rm go pid.*
job=$("${as_user[@]}" rankrun --detach -n 1 "${gated_rank[@]}")
eventually test -e pid.0
systemctl stop rankd-jobs
is_gone "$(<pid.0)"
systemctl start rankd
code=0
rankctl wait "$job" || code=$?
test "$code" -ne 0
"${as_user[@]}" rankrun -n 1 true

# A bad configuration is not retried.
echo 'colour = "red"' >>/etc/rankd/rankd.toml
exits 1 '' systemctl reload rankd
systemctl --quiet is-active rankd
exits 1 '' systemctl restart rankd
same 'failed 78' "$(systemctl show --value -p ActiveState rankd) $(systemctl show --value -p ExecMainStatus rankd)"
