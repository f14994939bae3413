"""Neural networks: from a .tflite file to a graph, a memory plan, C, and a running model."""
