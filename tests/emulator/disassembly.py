"""Checks the compiled kernels: no spills, and the intended instructions on every architecture.

disassembly.py GENERATED      (the folder that holds kernels.fatbin; cuobjdump must be on PATH)
"""

import re
import subprocess
import sys
from pathlib import Path

ARCHITECTURES = ["sm_75", "sm_80", "sm_90"]
WIDE_GLOBAL = [r"LDG\.E\.128", r"STG\.E\.128"]


def intended(kernel, architecture):
    if re.match("attention_(half|light|split)_", kernel):
        tensor = [r"HMMA\.1688\.F32", r"LDG\.E\.128"]
        if architecture != "sm_75":
            tensor = [r"HMMA\.16816\.F32", r"LDGSTS\.E\.BYPASS\.128"]
        return [*tensor, r"LDSM\.16\.M88\.4", r"LDSM\.16\.MT88\.4", r"MUFU\.EX2"]
    if re.match("attention_(register|general)", kernel):
        return [r"LDS(\.U)?\.128", r"MUFU\.EX2"]
    if re.match("(force|heads)_|linear_(sums|attend)", kernel):
        tensor = [r"HMMA\.1688\.F32\.TF32"] if architecture != "sm_75" else []
        return [*tensor, r"LDS(\.U)?\.128", r"LDG\.E\.128"]
    if kernel == "trace_fields":
        return [r"LDG\.E\.128"]
    return WIDE_GLOBAL if kernel.startswith("map_") else []


def main():
    generated = Path(sys.argv[1])
    fatbin = generated / "kernels.fatbin"
    log = (generated / "nvcc.log").read_text()
    faults = [line for line in log.splitlines() if "warning" in line]
    usage = re.findall(r"function '(\w+)' for '(\w+)'.*\n.*\n *(.*spill loads)", log)
    faults += [f"{kernel} on {target}: {use}" for kernel, target, use in usage if re.search("[1-9]", use)]

    for architecture in ARCHITECTURES:
        kernels = {kernel for kernel, target, _ in usage if target == architecture}
        sass = subprocess.check_output(["cuobjdump", "-sass", "-arch", architecture, fatbin], text=True)
        parts = re.split(r"Function : (\w+)", sass)
        code = dict(zip(parts[1::2], parts[2::2], strict=True))
        if not kernels or set(code) != kernels:
            faults.append(f"{architecture} does not hold the kernels that nvcc reported")
        for kernel, text in code.items():
            missing = [wanted for wanted in intended(kernel, architecture) if not re.search(wanted, text)]
            faults += [f"{kernel} on {architecture} has no {wanted}" for wanted in missing]
    if "ptx" not in subprocess.check_output(["cuobjdump", "-lptx", fatbin], text=True):
        faults.append("there is no PTX for later cards")

    print("\n".join(faults) or f"{len(kernels)} kernels: no spills, and the intended instructions")
    sys.exit(bool(faults))


main()
