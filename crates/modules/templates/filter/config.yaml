config-groups:
  default:
    level:
      help: The level of the events that are dropped
      default: debug
