title: Refused connection
name: refused
logsource:
  product: zeek
  service: conn
detection:
  selection:
    conn_state: [REJ, S0]
  condition: selection
---
title: Port scan
correlation:
  type: value_count
  rules: [refused]
  group-by: [src_ip, dst_ip]
  timespan: 1m
  condition:
    field: dst_port
    gte: 5
level: high
