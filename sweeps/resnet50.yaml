# ResNet-50's 20 distinct convolutions at batch 32, in three directions.
# yaml-language-server: $schema=sweep.schema.json
#
# This is the original network, whose stages stride in their first 1x1 layer. calls are per step.
problems:
  - &layer
    op: conv
    n: 32
    c: 64
    k: 64
    input: 56x56
    filter: 1
    direction: [fwd, bwd_data, bwd_weights]
    dtype: f16
    layout: NHWC
  - {<<: *layer, c: 3, input: 224x224, filter: 7, pad: 3, stride: 2}
  - {<<: *layer, filter: 3, pad: 1, calls: 3}
  - {<<: *layer, k: 256, calls: 4}
  - {<<: *layer, c: 256, calls: 2}
  - {<<: *layer, c: 256, k: [128, 512], stride: 2}
  - {<<: *layer, c: 128, k: 128, input: 28x28, filter: 3, pad: 1, calls: 4}
  - {<<: *layer, c: 128, k: 512, input: 28x28, calls: 4}
  - {<<: *layer, c: 512, k: 128, input: 28x28, calls: 3}
  - {<<: *layer, c: 512, k: [256, 1024], input: 28x28, stride: 2}
  - {<<: *layer, c: 256, k: 256, input: 14x14, filter: 3, pad: 1, calls: 6}
  - {<<: *layer, c: 256, k: 1024, input: 14x14, calls: 6}
  - {<<: *layer, c: 1024, k: 256, input: 14x14, calls: 5}
  - {<<: *layer, c: 1024, k: [512, 2048], input: 14x14, stride: 2}
  - {<<: *layer, c: 512, k: 512, input: 7x7, filter: 3, pad: 1, calls: 3}
  - {<<: *layer, c: 512, k: 2048, input: 7x7, calls: 3}
  - {<<: *layer, c: 2048, k: 512, input: 7x7, calls: 2}
# PyTorch would run one of the vendor's plans over again, and nearly double the time.
libraries: [{name: vendor, without: pytorch}]
solutions: all
bounds_check: GuardPageAll
