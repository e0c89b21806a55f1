id: heartbeat
version: 1.0.0
runtime: js
category: ingest
meta:
  description: Says at intervals that a service is alive.
