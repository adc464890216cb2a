"""The layers that bring data into a net. Importing this registers them."""

from demitasse.caffe.feeding import data, dummy_data, hdf5_data, hdf5_output, image_data, memory_data, window_data

__all__ = ["data", "dummy_data", "hdf5_data", "hdf5_output", "image_data", "memory_data", "window_data"]
