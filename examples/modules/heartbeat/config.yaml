config-groups:
  default:
    service:
      mandatory: true
    count:
      help: How many beats there are
      default: 10
    interval:
      help: The seconds between them
      default: 1
