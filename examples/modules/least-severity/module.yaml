id: least-severity
version: 1.0.0
runtime: python
category: filter
meta:
  description: Drops the events below a severity.
