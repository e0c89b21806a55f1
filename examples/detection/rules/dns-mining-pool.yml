title: DNS query for a mining pool
logsource:
  category: dns
detection:
  selection:
    query|endswith:
      - .pool.example
      - .miners.example
  condition: selection
level: medium
