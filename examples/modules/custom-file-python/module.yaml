id: custom-file-python
version: 1.0.0
runtime: python
category: sink
meta:
  description: Adds events to a file, as lines of JSON.
