# What scripts/build-conda installs from conda-forge to build rankd and run its demo.
name: rankd
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The sysroot makes the programs run on glibc 2.28, which is RHEL 8's.
  - sysroot_linux-64 =2.28
  - gcc >=12
  - gxx >=12
  - cmake >=3.25
  - ninja
  - pkg-config

  - cli11
  - elfutils
  - fmt
  - libgrpc
  - libhwloc
  # libdw.pc refers to this.
  - liblzma-devel
  - libpmix =5
  - libpq
  - libprotobuf
  - libsqlite
  - libuv
  # hwloc.pc refers to this.
  - libxml2-devel
  - openssl
  - prometheus-cpp
  - rapidjson
  - spdlog >=1.15
  - tomlplusplus
  - utfcpp
  - xxhash
  - zlib

  # For scripts/demo.
  - openmpi =5
  # For scripts/make-archive.
  - patchelf
  - python
