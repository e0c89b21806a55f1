#!/usr/bin/env node
exports.handler = (event) => ({ ...event, busy: event.load > 50 });
