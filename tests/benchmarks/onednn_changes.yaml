# Real changes on the CPU. First: micromamba create -p dnnl-3.13 -c conda-forge onednn=3.13.4=omp*
#   kernelsweep run onednn_changes.yaml --run changes
#   kernelsweep compare changes:3.2 changes:avx2
#   kernelsweep compare changes:3.2 changes:3.13
# Both changes need a processor with AVX-512.
device: cpu
problems:
  - {op: gemm, m: [264, 512], n: 264, k: 264}
  - {op: gemm, m: 264, n: 264, k: 264, dtype: bf16}
  - {op: gemm, m: 1, n: 1024, k: 1024} # oneDNN's row-major M=1024, N=1, K=1024
libraries:
  - {name: onednn, label: "3.2"}
  - {name: onednn, label: avx2, env: {ONEDNN_MAX_CPU_ISA: AVX2}}
  - {name: onednn, label: sse41, env: {ONEDNN_MAX_CPU_ISA: SSE41}}
  - {name: onednn, label: "3.13", path: dnnl-3.13/lib/libdnnl.so.3}
