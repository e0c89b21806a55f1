config-groups:
  default:
    path:
      help: The file that events are added to
      mandatory: true
