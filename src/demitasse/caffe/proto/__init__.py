"""The protobuf messages of Caffe's files."""

from demitasse.caffe.proto import caffe_pb2

__all__ = ["caffe_pb2"]
