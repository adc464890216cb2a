"""Reading and writing Caffe's files: definitions, weights, solver states and single blobs."""
