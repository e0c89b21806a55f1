# The address of the API.
listen: 127.0.0.1:5160

# Each is a constant in every pipeline, such as $output.
variables:
  output: output
  trusted: [10.0.0.0/8]

# `--env NAME` lays one of these over the variables.
environments:
  staging:
    output: output/staging
