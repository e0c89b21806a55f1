config-groups:
  default:
    every:
      help: One in this many events is passed on
      default: 10
      validator: ^[1-9][0-9]*$
