config-groups:
  default:
    count:
      help: How many events are made
      default: 3
