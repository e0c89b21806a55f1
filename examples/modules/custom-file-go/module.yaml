id: custom-file-go
version: 1.0.0
runtime: go
category: sink
meta:
  description: Adds events to a file, as lines of JSON.
