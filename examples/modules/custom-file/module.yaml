id: custom-file
version: 1.0.0
runtime: node
category: sink
meta:
  description: Adds events to a file, as lines of JSON.
