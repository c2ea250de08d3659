# lateen replay sketch CAPTURE -c examples/sketch.yaml
depth: 4
width: 64Ki
top: 5
unit: bytes
