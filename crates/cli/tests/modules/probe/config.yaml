config-groups:
  default:
    role: { default: handler }
    max-age: { default: 30 }
    fails: { default: false }
    api_token: { type: password }
