id: keep-if-greater-than
version: 1.0.0
runtime: js
category: action
meta:
  description: Keeps the events whose metric is above a threshold.
