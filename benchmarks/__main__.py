"""`make bench` runs them all; `make bench ARGS="views stills"` runs some."""

import sys

from benchmarks import (
    attention,
    browser,
    data_dependent,
    export,
    gpu,
    gradients,
    kernels,
    layouts,
    live,
    on_gpu,
    quantization,
)

SUITES = [
    live.importing,
    layouts.offsets,
    layouts.stills,
    layouts.opening,
    layouts.dumps,
    layouts.pallas,
    layouts.views,
    browser.latency,
    live.live,
    gpu.suggestions,
    browser.journey,
    kernels.matmul,
    kernels.compiling,
    kernels.cost,
    browser.tiling,
    attention.attention,
    attention.memory,
    data_dependent.grouped,
    data_dependent.lengths,
    data_dependent.embedding,
    gradients.growth,
    quantization.codecs,
    quantization.k_quants,
    quantization.models,
    quantization.quantized_matmul,
    export.exported,
    browser.crowd,
    on_gpu.triton,
]


def main(names: list[str]) -> int:
    suites = {suite.__name__: suite for suite in SUITES}
    if not set(names) <= suites.keys():
        sys.exit(f"The benchmarks are: {', '.join(suites)}")
    print("| Work | tilexplore | Peer | Ratio | Target |\n|---|---|---|---|---|")
    met = True
    for name in names or suites:
        for result in suites[name]():
            print(result, flush=True)
            met &= result.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
