config-groups:
  default:
    threshold:
      help: Events whose metric is above it are kept
      mandatory: true
      validator: ^-?[0-9]+(\.[0-9]+)?$
