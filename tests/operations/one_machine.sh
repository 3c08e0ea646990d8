# shellcheck shell=bash
# Sourced inside tests/rigs/systemd: starts a system cluster of one machine from the shipped units.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/checks.sh"
trap '(($? == 0)) || journalctl --no-pager --lines 60' EXIT

hostname head
echo '127.0.0.1 head' >>/etc/hosts
systemd-sysusers rankd.conf
systemd-tmpfiles --create rankd.conf
rankctl certs --dir /tmp/certs --controller head --logins head
install -o rankd -m 600 -t /etc/rankd/tls /tmp/certs/{controller/head/controller.*,login/head/*}
cp /usr/local/share/rankd/*.toml /etc/rankd/
systemctl enable --now rankctld rankd
