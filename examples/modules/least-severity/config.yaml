config-groups:
  default:
    least:
      help: The lowest severity that is kept
      type: single
      default: warning
      optionset:
        - debug: Debug
        - info: Information
        - warning: Warning
        - error: Error
