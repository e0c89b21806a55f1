# Follows the logs of Zeek and Suricata. Events and matches go to the store, and grave matches to Slack,
# which needs SLACK_WEBHOOK_URL.
variables:
  zeek: logs/zeek/*.log
  suricata: logs/suricata/eve.json
