"""The problems of Tensile's tile selection test, launched from a table: is every element exact?

kernelsweep run tiles --run tiles
kernelsweep export tiles --format table --library tile_gemm -o tiles.json
python tests/benchmarks/tile_selection.py tiles.json
"""

import sys

import numpy as np

import kernelsweep
from kernelsweep import devices
from kernelsweep.ops import problem_from_key

# m, n, k, transposes, lda, ldb, ldc, batch
FIXED = [
    *(
        (4, 4, 6, t, 4 if t[0] == "N" else 6, 6 if t[1] == "N" else 4, 4, 2)
        for t in ("NN", "NT", "TN", "TT")
    ),
    (234, 123, 634, "NN", 234, 634, 234, 1),
    *(
        (234, 123, 634, t, 245 if t[0] == "N" else 768, 768, 249, 12)
        for t in ("NN", "NT", "TN", "TT")
    ),
]
# The first nine that Tensile's RandomGEMM() gives with libstdc++.
RANDOM = [
    (2185, 6384, 16, "TN", 34, 16, 2185, 3),
    (5829, 6184, 10, "NT", 5860, 6187, 5845, 8),
    (3, 7, 458, "TN", 474, 479, 29, 1),
    (4828, 625, 1177, "NT", 4840, 638, 4828, 7),
    (778, 4, 25, "NN", 781, 25, 778, 10),
    (8, 1235, 139, "TT", 139, 1239, 8, 4),
    (1589, 13, 138, "NT", 1589, 13, 1589, 7),
    (1148, 25, 630, "TT", 630, 30, 1169, 2),
    (5934, 42, 296, "NN", 5958, 296, 5934, 9),
]

table = kernelsweep.load_table(sys.argv[1])
device = devices.open_device(devices.discover("auto")[0])
print(device.info.model)
rng, exact = np.random.default_rng(0), 0
for m, n, k, trans, lda, ldb, ldc, batch in FIXED + RANDOM:
    key = f"gemm {m}x{n}x{k} {trans} f32 batch={batch} lda={lda} ldb={ldb} ldc={ldc} ldd={ldc}"
    alpha, beta = map(int, rng.integers(2, 11, 2))
    images, views, buffers = {}, {}, {}
    for tensor in problem_from_key(key).tensors:
        x = tensor.name
        images[x] = rng.integers(1, 11, tensor.span, np.int8).astype(np.float32)
        images[x][::2] *= -1 if x == "b" else 1
        views[x], buffers[x] = tensor.view(images[x]), device.allocate(tensor.nbytes)
        device.upload(buffers[x].address, images[x])
    addresses = {x: buffer.address for x, buffer in buffers.items()}
    pick = table.launch(key, alpha=alpha, beta=beta, stream=device.stream, **addresses)
    got = device.download(addresses["d"], images["d"].nbytes).view(np.float32)
    for matrix in range(batch):
        a, b = (
            views[x][matrix] if op == "N" else views[x][matrix].T
            for x, op in zip("ab", trans, strict=True)
        )
        views["d"][matrix] = alpha * (b.astype(float) @ a.astype(float)) + beta * views["c"][matrix]
    # The gaps between D's columns are compared too.
    same = np.array_equal(got, images["d"])
    exact += same
    print(f"{'exact' if same else 'WRONG':7}{key[5:]:66}{pick.source:9}{pick.solution}")
    for buffer in buffers.values():
        buffer.free()
print(f"{exact} of {len(FIXED + RANDOM)} are exact")
sys.exit(exact != len(FIXED + RANDOM))
