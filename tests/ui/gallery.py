"""One picture from every explorer, as notebook cells."""

import importlib.util

HAS_TRITON = importlib.util.find_spec("triton") is not None
SETUP = """import numpy as np, tilexplore as tx
random = np.random.default_rng(0)
q, k, v = random.normal(size=(3, 32, 1, 8))
tensor = tx.TensorMap((64, 64), dtype="f16", box=(16, 64), swizzle=128)
hbm = tx.npu.Tensor(np.ones((6, 20), "f4"), "hbm", element="P, Q", P=6, Q=20)
dm = hbm.to("dm", slice="P # 64", element="Q # 24")
from jax.experimental import pallas as pl
def doubled(x, rows=8):
    spec = pl.BlockSpec((rows, 128), lambda i, j: (i, j))
    return pl.pallas_call(lambda x, y: None, x, grid=(3, 2), in_specs=[spec], out_specs=spec)(x)
import safetensors.numpy, tempfile
model = tempfile.TemporaryDirectory()
safetensors.numpy.save_file({"a": q[:, 0], "b": k[:, 0]}, f"{model.name}/model.safetensors")
memory = tx.npu.Allocator()
memory.place(dm, "x");"""
PICTURES = {
    "layout": '"Sw<2,2,3> o 0 o (8,32):(32,1)", dtype="f32"',
    "view": 'tx.View(np.arange(24), "(4,6):(6,1)").T[1:4].pad(1)',
    "comparison": '"(4,6):(6,1)", "f32[4,6]{0,1}"',
    "operation": 'tx.algebra.zipped_divide("(4,10):(10,1)", (2, 4))',
    "fragment": 'tx.fragment("m16n8k16", "c")',
    "partition": '"make_tiled_mma(SM80_16x8x8_F32F16F16F32_TN{}, Layout<Shape<_1,_2>>{})"',
    "tensor memory": '"tmem_[16b](0x0020.0010) o (32,16):(131072,1)"',
    "dump": "tx.machines.DATA / 'examples/transpose.ttgir'",
    "descriptor": '"tmaFormat: 9 dim: 2 Shape: 64 16 Stride: 128 tileShapes: 64 8 swizzleType: 3"',
    "tensor map": "tensor, at=(56, 0)",
    "im2col": 'tx.Im2colMap.from_convolution(np.ones((1, 4, 4, 4), "f4"), 3, padding=1)',
    "banks": 'tx.bank_conflicts(tx.layout("(16,64):(64,1)", dtype="f16"), "ldmatrix.x4")',
    "journey": 'tensor, tx.fragment("ldmatrix.x4")',
    "tiling": "tx.kernels.matmul, np.ones((12, 8)), np.ones((8, 12)), bm=4, bn=4, bk=4",
    "waves": 'tx.kernels.matmul, *[(4096, 4096)] * 2, bk=32, view="waves", machine="B200"',
    "attention": "tx.kernels.attention, q, k, v, causal=True, bq=4, bk=4",
    "pallas": "doubled, (32, 256)",
    "bounce": "tx.BounceTile(random.integers(-9, 10, (16, 16)))",
    "quantization": 'random.normal(size=(16, 128)), "q4_0"',
    "two formats": '"mxfp4", "gpt-oss-mxfp4"',
    "model": "model.name",
    "mapping": '"axes![A = 3, B = 5]; m![A #{!} 4, B #{0} 6 # 8]"',
    "hierarchy": "dm",
    "allocator": "memory",
    "dma": "dm.move",
    "sharding": '"f32[8,16] Mesh(x=2, y=4) P(None, y)"',
    "transfer": '"bf16[64,64] Mesh(x=8) P(x)", "Mesh(x=8) P(None, x)"',
    "mesh": 'tx.mesh.ring_attention({"x": 8}, "x"), q, k, v, causal=True',
}
if HAS_TRITON:
    PICTURES["compiled"] = "tx.kernels.transpose.trace((64, 64), bm=16, bn=16).compile()"
CELLS = [
    SETUP,
    "shown = []",
    *(f"shown.append(tx.explore({each}))\nshown[-1]" for each in PICTURES.values()),
]
