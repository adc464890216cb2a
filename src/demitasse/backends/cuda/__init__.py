"""The back end for NVIDIA GPUs. Nothing imports it until a program asks for one."""
