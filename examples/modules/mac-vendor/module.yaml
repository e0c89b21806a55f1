id: mac-vendor
version: 1.0.0
runtime: js
category: enrich
parallel: true
meta:
  description: Names the maker of the device that has sent an event.
