id: keep-if-greater-than-go
version: 1.0.0
runtime: go
category: action
meta:
  description: Keeps the events whose metric is above a threshold.
