config-groups:
  default:
    site:
      help: What is written into each event
      default: main
