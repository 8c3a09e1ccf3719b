# With WASSERFLOW_FULL set: the CUDA path of the PyTorch layers, on the stand-in that the cuda check built.
[[ ${WASSERFLOW_FULL:-} ]] || { echo "set WASSERFLOW_FULL=1 to build a wheel with kernels" && exit; }
python_env
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
NVCC="$TOOLS/cuda/nvidia/cu13/bin/nvcc" python_wheel "$away"
PYTHONPATH=$away tests/emulator/run "$PWD/target/emulator/plain" pytest --quiet -p no:cacheprovider tests/python/stand_in.py
