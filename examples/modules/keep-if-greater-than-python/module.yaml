id: keep-if-greater-than-python
version: 1.0.0
runtime: python
category: action
meta:
  description: Keeps the events whose metric is above a threshold.
