"""What the Caffe and OpenVINO readers share: lowering layers to ONNX ops."""
