# shellcheck shell=bash
# Runs on head of tests/rigs/machines: the life of the Debian package on a cluster of four nodes.
# It starts with quick-start.sh, which holds the commands of docs/reference/administration.md.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/checks.sh"
trap '(($? == 0)) || { journalctl --no-pager -n 30; ssh n1 journalctl --no-pager -n 30; }' EXIT
given=/usr/local

everywhere() {
  bash -ec "$1"
  clush -S -w 'n[1-4]' "$1"
}
as_alice() { su - alice -c "$1" </dev/null; }
# Debian's Open MPI otherwise spends most of its start in probing for fast networks.
mpi_job="OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp rankrun -ppn 1 $given/steps"
four_ranks=$(seq -f 'rank=%.0f size=4 sum=6 shared=1 app=0' 0 3)

everywhere 'useradd --create-home --uid 61001 alice'
# As after Debian's installer, head knows itself by a loopback address.
sed -i 's/.* head$/127.0.1.1 head/' /etc/hosts
cd /root
cp $given/first/rankd_*.deb .
bash -ex $given/quick-start.sh </dev/null >output
same 'n1 n2 n3 n4' "$(tail -n 4 output | sort | xargs)"
same "$four_ranks" "$(as_alice "$mpi_job init world finalize" | sort)"
exits 0 '^0::/system.slice/rankd-jobs.service/.' as_alice 'rankrun -n 1 cat /proc/self/cgroup'

# needrestart reads its files as Perl, and restarts no unit that has a pattern with the value 0.
# shellcheck disable=SC2016
same rankd-jobs.service "$(perl -le 'do "/etc/needrestart/conf.d/rankd.conf"; $rc = $nrconf{override_rc};
  for $unit (@ARGV) { print $unit if grep { $unit =~ $_ && !$rc->{$_} } keys %$rc }' \
  rankd.service rankd-jobs.service rankctld.service)"

# An upgrade restarts the daemons under a running job.
everywhere 'mkfifo -m 666 /tmp/gate'
as_alice "$mpi_job init run='echo waiting; cat /tmp/gate' world finalize 2@exit=7" >output ||
  echo "exit $?" >>output &
launcher=$!
all_wait() { [[ $(grep -c waiting output) == 4 ]]; }
eventually all_wait
everywhere "apt-get install -y $given/second/rankd_*.deb" >/dev/null
# shellcheck disable=SC2016
runs_new_programs='for unit in $(systemctl is-enabled --quiet rankctld && echo rankctld) rankd; do
  systemctl is-active --quiet $unit &&
    test /proc/$(systemctl show --value -p MainPID $unit)/exe -ef /usr/bin/$unit || exit; done'
eventually everywhere "$runs_new_programs" 2>/dev/null
# shellcheck disable=SC2016
exits 0 deleted ssh n1 'readlink /proc/$(pgrep -u alice -o rankd-shepherd)/exe'
clush -S -w 'n[1-4]' ': >/tmp/gate'
wait "$launcher"
same "exit 7"$'\n'"$four_ranks$(printf '\nwaiting%.0s' 1 2 3 4)" "$(sort output)"
same 'n1 n2 n3 n4' "$(as_alice 'rankrun -ppn 1 hostname' | sort | xargs)"

# Removal ends a node's jobs, and leaves no unit behind.
job=$(as_alice 'rankrun --detach -H n1 -n 1 sleep 600')
eventually ssh n1 pgrep -u alice -x sleep >/dev/null
ssh n1 apt-get remove -y rankd >/dev/null
exits 1 '^$' ssh n1 pgrep -a "'rankd|sleep'"
exits 0 '^$' ssh n1 find /etc/systemd -name "'rank*'"
# It keeps the settings and the state, so the node can return.
ssh n1 apt-get install -y $given/second/rankd_*.deb >/dev/null
ssh n1 systemctl enable --now rankd
exits 143 '' rankctl wait "$job"
same n1 "$(as_alice 'rankrun -H n1 -n 1 hostname')"

apt-get remove -y rankd >/dev/null
exits 1 '^$' pgrep -a 'rankd|rankctld'
test -s /var/lib/rankctld/rankctld.db
apt-get purge -y rankd >/dev/null
exits 1 '' dpkg --status rankd
exits 0 '^$' find /var/lib /run /usr/bin /usr/lib/systemd /etc/systemd -name 'rank[cdr]*'
test -s /etc/rankd/tls/controller.key

# Where nothing was configured, rankrun runs standalone, and a purge leaves nothing.
rm -r /etc/rankd
apt-get install -y $given/second/rankd_*.deb >/dev/null
same head "$(as_alice 'rankrun -n 1 hostname')"
apt-get purge -y rankd >/dev/null
test ! -e /etc/rankd
test ! -e /etc/needrestart/conf.d/rankd.conf
