# Packs the archive of scripts/make-archive, because RHEL 8 and 9 have no compiler, gRPC or protobuf
# that is new enough in their base. docs/guides/installing.md says how to use it.

# The files are finished, and their libraries are private: they neither provide nor need anything
# but the C library.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
# rpm 4.14, which RHEL 8 has, can read this compression.
%global _binary_payload w6.gzdio

Name:        rankd
# The newest archive's name has the release.
Version:     %(cd '%{_sourcedir}' && ls -v rankd-*-linux-*.tar.gz | tail -n 1 | cut -d- -f2)
Release:     1
Summary:     A runtime for MPI jobs
# The licences of the bundled libraries are in /usr/share/doc/rankd/bundled.
License:     BSD-3-Clause
Source0:     rankd-%{version}-linux-%{_target_cpu}.tar.gz
AutoReqProv: no
Requires:    glibc >= 2.28

%description
Starts, places and supervises MPI jobs on one machine or a cluster.
It has a launcher that stands in for mpirun, a node daemon and a controller.

%install
mkdir -p %{buildroot}/usr
tar -xf %{SOURCE0} -C %{buildroot}/usr --strip-components 1 --no-same-owner

%post
# Without systemd there are no daemons to prepare for; rankrun and personal clusters still work.
if command -v systemd-sysusers >/dev/null; then systemd-sysusers rankd.conf; fi
if command -v systemd-tmpfiles >/dev/null; then systemd-tmpfiles --create rankd.conf; fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # Never rankd-jobs.service, which holds the running jobs. rankd may wait for its controller.
  systemctl try-restart --no-block rankctld.service rankd.service
fi

%preun
# The argument is the number of versions that will remain, so an upgrade stops nothing.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now rankd.service rankd-jobs.service rankctld.service
fi

%postun
if [ "$1" = 0 ]; then rm -f /etc/needrestart/conf.d/rankd.conf; fi
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi

%files
/usr/bin/rank*
/usr/lib/rankd
/usr/lib/systemd/system/rank*.service
/usr/lib/sysusers.d/rankd.conf
/usr/lib/tmpfiles.d/rankd.conf
/usr/libexec/rankd
/usr/share/bash-completion/completions/rank*
/usr/share/doc/rankd
/usr/share/man/man*/rank*
/usr/share/rankd
