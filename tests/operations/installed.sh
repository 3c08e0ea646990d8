#!/bin/bash
# installed.sh CASE BUILD: what `cmake --install` and CPack make.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/checks.sh"
here=$(realpath "$(dirname "$0")")
build=$2
work=$(mktemp -d)
cd "$work"
trap '[[ ! -e cluster/rankctl.lock ]] || rankctl down --dir cluster; rm -rf "$work"' EXIT

case_programs_work_outside_the_checkout() {
  cmake --install "$build" --prefix "$work/first" >/dev/null
  exits 0 '^$' systemd-analyze verify --man=no --recursive-errors=no "$work"/first/lib/systemd/system/*
  mv first moved
  PATH=$work/moved/bin:$PATH
  # A rank's parent is its shepherd.
  # shellcheck disable=SC2016
  local parent=(sh -c 'readlink /proc/$PPID/exe')
  same "$work/moved/bin/rankd-shepherd" "$(rankrun --standalone -n 1 "${parent[@]}")"
  eval "$(rankctl up --dir cluster --local 1)"
  same "$work/moved/bin/rankd-shepherd" "$(rankrun -n 1 "${parent[@]}")"
}

case_the_demo_says_when_it_finds_neither_apt_nor_the_packages() {
  mkdir bare
  ln -s "$(type -P dirname)" bare/
  exits 1 'neither apt nor all the packages' env PATH="$work/bare" "$here/../../scripts/demo"
}

case_the_package_is_complete() {
  cpack -B "$work" --config "$build/CPackConfig.cmake" >/dev/null
  exits 0 'libpmix' dpkg-deb --field rankd_*.deb Depends
  dpkg-deb --extract rankd_*.deb root
  same usr "$(ls root)"
  ls root/usr/bin/{rankrun,rankctl,rankd,rankctld,rankd-proxy,rankd-shepherd,rankd-unwind} \
    root/usr/bin/rankd-gpu-usage \
    root/usr/bin/rankd-pam root/usr/share/rankd/{rankd.pam,rankctld.logrotate,rankd-alerts.yml} \
    root/usr/lib/{sysusers.d,tmpfiles.d}/rankd.conf root/usr/share/rankd/{rankd,rankctld}.toml \
    root/usr/share/man/man1/{rankrun,rankctl}.1* root/usr/share/man/man8/{rankd,rankctld}.8* \
    root/usr/share/bash-completion/completions/{rankrun,rankctl} >/dev/null
  ls root/usr/share/doc/rankd/bundled/{libcsv,libprotobuf,libxxhash}-dev/copyright >/dev/null
  printf 'T\n300\n' >cases.csv
  exits 0 'at 300' root/usr/bin/rankrun --standalone --table cases.csv echo 'at %{T}'
  grep -qx 'ExecStart=/usr/bin/rankd' root/usr/lib/systemd/system/rankd.service
  # A configuration there would stop rankrun from running standalone.
  test ! -e root/etc
}

case_jobs_survive_systemctl_restart() {
  DESTDIR=$work cmake --install "$build" --prefix /usr/local >/dev/null
  chmod -R a+rX usr
  cp "$here"/{checks,one_machine,under_systemd}.sh usr/local/
  "$here/../rigs/systemd" usr/local bash /usr/local/under_systemd.sh || exit
}

case_the_package_goes_from_the_quick_start_to_a_purge() {
  mkdir -p given/second
  cpack -B made --config "$build/CPackConfig.cmake" >/dev/null
  install -D -t given/first made/rankd_*.deb
  dpkg-deb --raw-extract made/rankd_*.deb next
  sed -i 's/^Version: .*/&+next/' next/DEBIAN/control
  dpkg-deb -Znone --build next given/second >/dev/null
  # shellcheck disable=SC2016
  sed -n '/^```sh$/,/^```$/{/^```$/q; /^```/!p}' "$here/../../docs/reference/administration.md" \
    >given/quick-start.sh
  (($(wc -l <given/quick-start.sh) < 10))
  cp "$here"/{checks,packaged}.sh given/
  cp "$build/tests/e2e/steps.openmpi" given/steps
  chmod -R a+rX given
  "$here/../rigs/machines" 4 given bash /usr/local/packaged.sh || exit
}

"case_$1"
