# conda-forge's libpmix has no headers. This release of Open MPI is the last that carries an
# OpenPMIx 5 of its own, and scripts/build-conda takes that one's headers and nothing else.
name: pmix-headers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openmpi =5.0.5
