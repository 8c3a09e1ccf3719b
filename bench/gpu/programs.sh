# Builds and bundles the programs of the GPU check. Source it from the repository's root.
# shellcheck shell=bash

# build_programs: sets operator_tests, driver_tests, derivative_tests, gpu_bench and program to executables,
# and generated to the folder that holds the compiled kernels. They share their library with the wheel.
build_programs() {
  local messages
  messages=$(cargo build --locked --release -p wasserflow -p wasserflow-python --message-format=json-render-diagnostics \
    --bin wasserflow --test operators --test cuda --test derivatives --bench gpu)
  executable() { sed -n "/\"name\":\"$1\"/s/.*\"executable\":\"\([^\"]*\)\".*/\1/p" <<<"$messages"; }
  operator_tests=$(executable operators) driver_tests=$(executable cuda)
  derivative_tests=$(executable derivatives)
  gpu_bench=$(executable gpu) program=$(executable wasserflow)
  generated=$(sed -n '/WASSERFLOW_KERNELS/s/.*"out_dir":"\([^"]*\)".*/\1/p' <<<"$messages")
  if [ ! -s "$generated/kernels.fatbin" ]; then
    echo "the kernels were not compiled; set NVCC to the CUDA toolkit's nvcc" >&2
    return 1
  fi
}

# archive_programs FOLDER WHEEL: makes FOLDER.tar.xz of stripped programs, the wheel and the scripts that drive them.
archive_programs() {
  rm -rf "$1" && mkdir -p "$1/python"
  strip -o "$1/operator-tests" "$operator_tests"
  strip -o "$1/driver-tests" "$driver_tests"
  strip -o "$1/derivative-tests" "$derivative_tests"
  strip -o "$1/gpu-bench" "$gpu_bench"
  strip -o "$1/wasserflow" "$program"
  cp bench/gpu/*.py "$2" "$1"
  cp tests/python/{oracles,stand_in,streams,test_torch}.py "$1/python"
  # The programs share most of their code, which a long dictionary finds.
  tar -C "$(dirname "$1")" -c "$(basename "$1")" | xz --lzma2=preset=0,dict=128MiB >"$1.tar.xz"
  rm -r "$1"
}
