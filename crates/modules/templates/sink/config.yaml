config-groups:
  default:
    prefix:
      help: What stands before each message
      default: "got"
