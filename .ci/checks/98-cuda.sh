# The GPU kernels without a GPU: compiled by nvcc, then run on a CPU stand-in for the driver.
if ! command -v g++ >/dev/null || ! command -v make >/dev/null; then
  apt-get update -qq && apt-get install -y -qq g++ make
fi
python_env
cuda_toolkit

source bench/gpu/programs.sh
builds="$PWD/target/emulator"
unset NVCC CUDA_PATH

# The tests' own program is built without nvcc, so it has no kernels.
mkdir -p "$builds"
cargo test --locked --no-run --test cuda
NVCC="$toolkit/bin/nvcc" build_programs
PATH="$toolkit/bin:$PATH" python tests/emulator/disassembly.py "$generated"

emulate() {
  make --silent -j2 -f tests/emulator/Makefile OUT="$builds" GENERATED="$generated" CUDA="$toolkit" \
    CUTLASS="$cuda_tools/cutlass_library/source/include" "$@"
}
python tests/emulator/planted.py spoil "$builds/spoiled"
emulate "$builds/plain/libcuda.so.1" layouts
emulate KERNELS="$builds/spoiled" "$builds"/{asan,tsan}/libcuda.so.1

# on BUILD PROGRAM FILTER...: runs the ignored tests that match, of which there must be some.
on() {
  tests/emulator/run "$builds/$1" "$2" --ignored --quiet "${@:3}" | tee "$builds/report"
  grep -q 'ok\. [1-9]' "$builds/report"
}
on none "$driver_tests" no_driver
WASSERFLOW="$PWD/target/debug/wasserflow" on plain "$driver_tests" no_kernels
on plain "$driver_tests" library:: stand_in a_gpu_ --skip offsets_past_32_bits
on plain "$operator_tests" cuda_ gpu:: --skip on_gpu::
PROPTEST_CASES=12 on plain "$operator_tests" on_gpu::
on plain "$derivative_tests" cuda::
EMULATOR_CARD=turing on plain "$operator_tests" gpu::accuracy gpu::many_faint on_gpu::masses on_gpu::one_key
on asan "$derivative_tests" cuda::sums cuda::functions cuda::far cuda::one_key cuda::interaction_in
mkdir -p "$builds/no-blas"
cp "$builds/plain/libcuda.so.1" "$builds/no-blas"
on no-blas "$derivative_tests" a_missing_cublas
small=(gpu::few_dimensions gpu::many_dimensions gpu::tensor_cores gpu::narrow gpu::skipping gpu::trace on_gpu::every_kernel)
PROPTEST_CASES=4 on asan "$operator_tests" "${small[@]}" cuda_eager::shrinkage_matches &
asan=$!
EMULATOR_CARD=turing EMULATOR_REVERSED=1 tests/emulator/run "$builds/tsan" "$operator_tests" --ignored --quiet "${small[@]}"
wait "$asan"
python tests/emulator/planted.py hunt "$builds" "$operator_tests"

# The check for a real card, from its archive alone, without the peers and compute-sanitizer.
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
python_wheel "$away/wheel"
archive_programs "$away/gpu-check" "$away"/wheel/*.whl
rm -r "$away/wheel"
(($(stat -c %s "$away/gpu-check.tar.xz") < 55000000)) || { ls -l "$away" && echo "the archive is over 55 MB" && exit 1; }
tar -C "$away" -xf "$away/gpu-check.tar.xz"
tests/emulator/run "$builds/plain" python "$away/gpu-check/check.py" --rehearse --peers none
