# shellcheck shell=bash
# Runs inside tests/rigs/systemd: sets up a one-machine system cluster as docs/administration.md
# does, and restarts its daemons under an ordinary user's job.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/checks.sh"
trap '(($? == 0)) || journalctl --no-pager --lines 60' EXIT

hostname head
echo '127.0.0.1 head' >>/etc/hosts
systemd-sysusers rankd.conf
systemd-tmpfiles --create rankd.conf
rankctl certs --dir /tmp/certs --controller head --logins head
install -o rankd -m 600 -t /etc/rankd/tls /tmp/certs/{controller/head/controller.*,login/head/*}
cp /usr/local/share/rankd/*.toml /etc/rankd/
systemctl enable --now rankctld rankd
same rankd "$(ps -o user= -p "$(systemctl show --value -p MainPID rankctld)")"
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
exits 1 '' systemctl restart rankd
same 'failed 78' "$(systemctl show --value -p ActiveState rankd) $(systemctl show --value -p ExecMainStatus rankd)"
