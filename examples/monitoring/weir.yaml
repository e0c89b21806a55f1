# Checks come from Riemann's clients and logs over syslog. Alerts go to PagerDuty, which needs PAGERDUTY_ROUTING_KEY.
variables:
  riemann: 127.0.0.1:5555
  syslog: 127.0.0.1:5514
  trusted: [10.0.0.0/8]
