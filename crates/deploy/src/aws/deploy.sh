#!/bin/sh
# Makes or updates this environment's CloudFormation stack, with the AWS command line.
#
#   deploy.sh apply BUCKET [PARAMETER=VALUE...]   uploads function.zip to a bucket of the same region
#   deploy.sh promote ENV [PARAMETER=VALUE...]    takes it from where ENV has it, if ENV runs this very bundle
set -eu
cd "$(dirname "$0")"

name='@NAME@'
stack="$name-@ENVIRONMENT@"
key='@KEY@'
followed='@FOLLOWED@'

output() {
  aws cloudformation describe-stacks --stack-name "$1" --output text \
    --query "Stacks[0].Outputs[?OutputKey=='$2'].OutputValue"
}

case "${1:-} ${2:+given}" in
"apply given")
  bucket="$2"
  aws s3 cp --only-show-errors function.zip "s3://$bucket/$key"
  ;;
"promote given")
  running="$(output "$name-$2" CodeKey)"
  if [ "$running" != "$key" ]; then
    echo "error: $2 runs another bundle; apply this stack and this weir there first" >&2
    exit 1
  fi
  bucket="$(output "$name-$2" CodeBucket)"
  ;;
*)
  echo "usage: deploy.sh apply BUCKET | promote ENV, and then any PARAMETER=VALUE" >&2
  exit 2
  ;;
esac
shift 2

aws cloudformation deploy --template-file template.yaml --stack-name "$stack" --capabilities CAPABILITY_IAM \
  --s3-bucket "$bucket" --s3-prefix "weir/$name" --no-fail-on-empty-changeset \
  --parameter-overrides "CodeBucket=$bucket" "$@"

# A bucket has one configuration for all of its notifications, so one that is in use is left alone.
status=0
for pair in $followed; do
  source="${pair%%:*}"
  queue="$(output "$stack" "${pair#*:}")"
  present="$(aws s3api get-bucket-notification-configuration --bucket "$source" --output json)"
  case "$present" in
  *"\"$queue\""*) ;;
  *Configuration*)
    echo "error: $source has other notifications; add one for s3:ObjectCreated:* to $queue" >&2
    status=1
    ;;
  *)
    aws s3api put-bucket-notification-configuration --bucket "$source" --notification-configuration \
      "{\"QueueConfigurations\": [{\"QueueArn\": \"$queue\", \"Events\": [\"s3:ObjectCreated:*\"]}]}"
    ;;
  esac
done
exit "$status"
