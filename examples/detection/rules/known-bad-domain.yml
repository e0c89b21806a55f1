title: Server asks for a known bad domain
logsource:
  category: dns
detection:
  selection:
    site.zone: servers
    indicator.threat|exists: true
  condition: selection
level: high
