"""Writing a traced function as an ONNX file. Only `export` imports onnx and onnxruntime, and only when it is called."""

from demitasse.exporting.export import OnnxExport, export_onnx
from demitasse.exporting.refusals import ExportError

__all__ = ["ExportError", "OnnxExport", "export_onnx"]
